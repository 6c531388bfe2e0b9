package gateway

import (
	"context"
	"net/http"
	"strings"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
)

// This file has what the gateway does for isolated workspaces.

// findCopy puts the last checkpoint of a task's copy into its assignment. Its earlier leases can add none any more.
func (g *Gateway) findCopy(ctx context.Context, a *protocol.Assignment) error {
	if a.Copy == nil {
		return nil
	}
	last, err := g.journal.LastCheckpoint(ctx, append([]string{a.RunID}, a.Copy.EarlierRuns...))
	if last != "" {
		a.Copy.Files = last
	}
	a.Copy.EarlierRuns = nil
	return err
}

// checkFiles refuses a request whose files could be no head. A merge's lease is of the same run as the agent's, so
// it also keeps any lease from answering in the name of another.
func checkFiles(lease journal.Lease, r protocol.Request) error {
	ownKey := r.Key == protocol.MergedKey(lease.ID)
	isOfMerge := r.Merged != nil || strings.HasPrefix(r.Key, protocol.MergedKey(""))
	if isOfMerge && !ownKey {
		return refuse(http.StatusBadRequest, "the result of a merge needs the key %s", protocol.MergedKey(lease.ID))
	}
	var files []string
	if r.Finish != nil {
		files = append(files, r.Finish.Files)
	}
	if r.Merged != nil {
		files = append(files, r.Merged.Files)
	}
	for _, id := range files {
		if err := checkStored(id); id != "" && err != nil {
			return err
		}
	}
	return nil
}
