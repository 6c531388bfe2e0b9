package gateway

import (
	"net/http"

	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/manager/past"
	"belay.dev/belay/internal/manager/store"
	"belay.dev/belay/internal/protocol"
)

// This file serves a scope's files to users. Files are not redacted, so it takes another account than the history does.

// memoryToReadPast stands for a scope's state and marks, whose size is not known until they have been read.
const memoryToReadPast = 16 << 20

func (g *Gateway) routeFiles(mux *http.ServeMux) {
	mux.Handle("GET "+protocol.FilesPath+"{scope}", handler(g.versions))
	g.routePacks(mux, protocol.FilesPath+"{scope}/store", g.accessByUser)
}

// accessByUser lets a user read the store and add input files, which no checkpoint names yet.
func (g *Gateway) accessByUser(r *http.Request) (store.Access, error) {
	scope, err := g.scopeOfUser(r, protocol.FileUser)
	if err != nil {
		return store.Access{}, err
	}
	_, notEditor := g.auth.user(r, protocol.FileUser)
	return store.Access{Scope: scope.ID, Keep: true, ReadOnly: notEditor != nil}, nil
}

func (g *Gateway) versions(w http.ResponseWriter, r *http.Request) error {
	scope, err := g.scopeOfUser(r, protocol.FileUser)
	if err != nil {
		return err
	}
	ctx := r.Context()
	return respond(g, w, scope.Namespace, func(room *memory.Reservation) (none protocol.Versions, err error) {
		if err := g.archive.Recall(ctx, scope.ID); err != nil {
			return none, err
		}
		if err := room.Resize(ctx, memoryToReadPast); err != nil {
			return none, err
		}
		happened, err := past.ReadWithWrites(ctx, g.journal, scope.ID)
		if err != nil {
			return none, err
		}
		if task := r.URL.Query().Get("task"); task != "" {
			return happened.VersionsOf(task), nil
		}
		if task := r.URL.Query().Get(protocol.ParamHandedTo); task != "" {
			return happened.VersionsBefore(task), nil
		}
		versions := happened.Versions()
		jobs, err := g.journal.OpenJobs(ctx, scope.ID)
		if len(jobs) > 0 {
			// The checkpoint may be behind for another reason too, but this one lasts until the job ends.
			versions.Behind = "a background job may still be changing them"
		}
		return versions, err
	})
}
