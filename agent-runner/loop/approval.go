package loop

import (
	"context"
	"slices"
	"strings"

	"belay.dev/belay/internal/protocol"
)

// needsApproval reports whether a call must wait for a person. Once a person has been asked, only
// their answer lets the call run, even if requireApproval no longer names its tool: they may have
// rejected it while no runner had the task.
func (a *agent) needsApproval(call protocol.ToolCall) bool {
	if slices.Contains(a.asked, a.approvalKey(call)) {
		return true
	}
	return slices.ContainsFunc(a.Assignment.Agent.RequireApproval, func(entry string) bool {
		wholeServer := strings.HasPrefix(entry, "mcp__") && strings.HasPrefix(call.Name, entry+"__")
		return call.Name == entry || wholeServer
	})
}

// noteAsked keeps those of a history's approvals that are for an open call. The others are for calls
// that have their result, or that a rewind has left out.
func (a *agent) noteAsked(approvals []string) {
	for _, call := range a.state.Open {
		key := a.approvalKey(call)
		if slices.Contains(approvals, key) {
			a.asked = append(a.asked, key)
		}
	}
}

func (a *agent) approvalKey(call protocol.ToolCall) string {
	return a.requestKey(call) + protocol.ApprovalSuffix
}

// askApproval reports whether the call may run. If not, the call has got its result.
func (a *agent) askApproval(ctx context.Context, call protocol.ToolCall) (approved bool, err error) {
	reply, err := a.ask(ctx, protocol.Request{Key: a.approvalKey(call), Approval: &call})
	if err != nil {
		return false, err
	}
	if reply.IsError {
		a.refuse(call, "This call was not approved and did not run. %s", escapeTags(reply.Text))
	}
	return !reply.IsError, nil
}
