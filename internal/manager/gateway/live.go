package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/live"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/protocol"
)

const (
	// watchLength is how long a stream lasts. Its watcher then shows its token again.
	watchLength = 5 * time.Minute
	// framePatience is how long a watcher may take to read one frame.
	framePatience = 30 * time.Second
	// maxDraftName bounds the id and the name of a draft.
	maxDraftName = 256
	// maxWatchedBody has room for the names of as many tasks as a few managers have watchers.
	maxWatchedBody = 256 << 10
)

func (g *Gateway) routeLive(mux *http.ServeMux) {
	mux.Handle("POST "+livetext.WatchedPath, handler(g.pollWatched))
	mux.Handle("POST "+livetext.PiecesPath("{lease}"), forLease(g, g.publish))
	mux.Handle("GET "+livetext.WatchPath+"{scope}", handler(g.watch))
	mux.Handle("GET "+livetext.ActivityPath+"{scope}", handler(g.activities))
}

// pollWatched tells a runner which tasks of its scope are watched.
func (g *Gateway) pollWatched(w http.ResponseWriter, r *http.Request) error {
	caller, err := g.auth.pollingPod(r)
	if err != nil {
		return err
	}
	var known livetext.Watched
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxWatchedBody)).Decode(&known); err != nil {
		return unreadable(r.Context(), err)
	}
	var object corev1.Pod
	err = g.client.Get(r.Context(), caller.NamespacedName, &object, client.UnsafeDisableDeepCopy)
	if err != nil || object.UID != caller.UID {
		// The cache may be behind, so the runner is to ask again.
		return refuse(http.StatusUnauthorized, "Pod %s is not known as one of Belay's", caller.NamespacedName)
	}
	ctx, cancel := g.untilShutdown(r.Context())
	defer cancel()
	watched, err := g.live.AwaitWatched(ctx, object.Labels[v1alpha1.LabelScope], known)
	if err != nil {
		return err
	}
	return encodeJSON(w, watched)
}

func (g *Gateway) publish(_ context.Context, lease journal.Lease, pieces []livetext.Piece) (struct{}, error) {
	if len(pieces) > livetext.MaxDrafts || slices.ContainsFunc(pieces, runnerMayNotSend) {
		return struct{}{}, refuse(http.StatusBadRequest, "these are not pieces of live output that a runner may send")
	}
	for i := range pieces {
		pieces[i].RunID = lease.Run
	}
	g.live.Publish(live.Topic{Scope: lease.Scope, Task: lease.Task}, pieces)
	return struct{}{}, nil
}

// runnerMayNotSend allows for a shell in the Pod, which can send anything.
func runnerMayNotSend(p livetext.Piece) bool {
	const maxOffset = 1 << 53
	if len(p.ID) > maxDraftName || len(p.Text) > livetext.MaxText || p.Offset < 0 || p.Offset > maxOffset {
		return true
	}
	switch p.Kind {
	case livetext.Reply, livetext.Result, livetext.Stdout, livetext.Stderr:
		return p.Name != ""
	case livetext.Call:
		return p.Name == "" || len(p.Name) > maxDraftName
	}
	return true
}

// watch streams a task's drafts and new records to a reader of its namespace.
func (g *Gateway) watch(w http.ResponseWriter, r *http.Request) error {
	scope, err := g.scopeOfUser(r, protocol.Reader)
	if err != nil {
		return err
	}
	topic := live.Topic{Scope: scope.ID, Task: r.URL.Query().Get("task")}
	if len(validation.IsDNS1123Subdomain(topic.Task)) > 0 {
		return refuse(http.StatusBadRequest, "task must be the name of an AgentTask or a BackgroundJob")
	}
	ctx, cancel := g.untilShutdown(r.Context())
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, watchLength)
	defer cancel()
	begun := false
	response := http.NewResponseController(w)
	err = g.live.Watch(ctx, scope.Namespace, topic, func(frame livetext.Frame) error {
		if !begun {
			w.Header().Set("Content-Type", "application/x-ndjson")
			// This keeps nginx, if it stands before the API server, from holding frames back.
			w.Header().Set("X-Accel-Buffering", "no")
			begun = true
		}
		if err := response.SetWriteDeadline(time.Now().Add(framePatience)); err != nil {
			return err
		}
		return errors.Join(encodeJSON(w, frame), response.Flush())
	})
	switch {
	case errors.Is(err, live.ErrTooManyWatchers):
		return refuse(http.StatusTooManyRequests, "%v", err)
	case begun, errors.Is(err, journal.ErrNotFound):
		// The watcher reads the history next, and learns from that whether to come back.
		return nil
	}
	return err
}

// activities tells a reader of a scope's namespace what the scope's running tasks are doing.
func (g *Gateway) activities(w http.ResponseWriter, r *http.Request) error {
	scope, err := g.scopeOfUser(r, protocol.Reader)
	if err != nil {
		return err
	}
	return respond(g, w, scope.Namespace, func(room *memory.Reservation) ([]livetext.Activity, error) {
		if err := room.Resize(r.Context(), 2*loadCopies*journal.GlimpseBytes); err != nil {
			return nil, err
		}
		return g.live.Activities(r.Context(), scope.ID)
	})
}
