package gateway

import (
	"cmp"
	"context"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/past"
	"belay.dev/belay/internal/protocol"
)

// completePush adds to a push task's assignment what the planner does not know: its files, and its default branch.
// A push reads no outputs.
func (g *Gateway) completePush(ctx context.Context, lease journal.Lease, a *protocol.Assignment) error {
	happened, err := past.ReadWithWrites(ctx, g.journal, lease.Scope)
	if err != nil {
		return err
	}
	a.Push.Files = happened.VersionsBefore(lease.Task)
	a.Push.Branch = cmp.Or(a.Push.Branch, "belay/"+a.Workflow)
	a.Upstream, a.Feedback, a.Previous = nil, nil, nil
	return nil
}
