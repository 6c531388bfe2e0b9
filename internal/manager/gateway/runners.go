package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/protocol"
)

// sync is a runner's heartbeat, and tells it of its leases.
func (g *Gateway) sync(ctx context.Context, caller pod, in protocol.Sync) (out protocol.Leases, err error) {
	var object corev1.Pod
	if err := g.client.Get(ctx, caller.NamespacedName, &object, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return out, err
	}
	if object.UID != caller.UID && len(in.Held) == 0 {
		return out, refuse(http.StatusUnauthorized, "Pod %s is not known as one of Belay's", caller.NamespacedName)
	}
	if object.UID == caller.UID {
		if err := g.journal.Beat(ctx, object.Labels[v1alpha1.LabelScope], string(caller.UID)); err != nil {
			return out, err
		}
	}
	ids, err := g.journal.AwaitLeases(ctx, string(caller.UID), in.Held)
	if ctx.Err() != nil && g.open.Err() == nil && len(in.Held) > 0 {
		// Only a hint, by which the next Pod starts while Kubernetes finds out that this one is dead.
		_ = g.journal.HangUp(g.open, object.Labels[v1alpha1.LabelScope], string(caller.UID))
	}
	withheld := false
	for _, id := range ids {
		if !slices.Contains(in.Held, id) {
			lease, err := g.journal.Lease(ctx, id, string(caller.UID))
			if errors.Is(err, journal.ErrLeaseLost) {
				continue
			}
			var assignment protocol.Assignment
			if err == nil {
				assignment, err = g.handOver(ctx, lease)
			}
			// Its model has gone since the grant, as its status says. The Pod's other tasks need not wait for that.
			if _, unusable := errors.AsType[*agentmodel.UnusableError](err); unusable {
				withheld = true
				continue
			}
			if err != nil {
				return out, err
			}
			out.New = append(out.New, assignment)
		}
		out.Held = append(out.Held, id)
	}
	if withheld && len(out.New) == 0 && len(out.Held) == len(in.Held) {
		select { // or the runner would ask again at once
		case <-ctx.Done():
		case <-time.After(time.Second / 2):
		}
	}
	return out, err
}

func (g *Gateway) load(ctx context.Context, lease journal.Lease, _ struct{}) (history protocol.History, err error) {
	history.Entries, err = g.journal.Entries(ctx, lease.Run, 0)
	runs := []string{lease.Run}
	for _, origin := range lease.Assignment.Origins {
		runs = append(runs, origin.RunID)
		if len(history.Entries) == 0 && err == nil {
			history.Entries, err = g.journal.Entries(ctx, origin.RunID, origin.Turn)
			history.Inherited = len(history.Entries) > 0
		}
	}
	if err == nil && len(history.Entries) > 0 {
		history.Approvals, err = g.journal.LastApprovals(ctx, runs)
	}
	if errors.Is(err, journal.ErrRunTooLarge) {
		err = refuse(http.StatusRequestEntityTooLarge, "%v", err)
	}
	return history, err
}

// alone tells a runner whether a change that it finds in the workspace can only be its own task's.
func (g *Gateway) alone(ctx context.Context, lease journal.Lease, _ struct{}) (bool, error) {
	return g.journal.Alone(ctx, lease)
}

// A shell in the Pod can send anything, so an entry may not pass for a record of the controller's,
// nor its Event for a transition.
var (
	entryKinds = []protocol.EntryKind{protocol.EntryStart, protocol.EntryUser, protocol.EntryAssistant, protocol.EntryToolStart,
		protocol.EntryToolResult, protocol.EntryRecovery, protocol.EntryCheckpoint, protocol.EntrySnapshot, protocol.EntryLog}
	eventReason = regexp.MustCompile(`^[A-Z][A-Za-z]{0,63}$`)
)

// maxEntries bounds the time for which one write holds up all others.
const maxEntries = 4096

func (g *Gateway) appendEntries(ctx context.Context, lease journal.Lease, entries []protocol.Entry) (struct{}, error) {
	if len(entries) > maxEntries {
		return struct{}{}, refuse(http.StatusRequestEntityTooLarge, "one write may have %d entries", maxEntries)
	}
	for _, e := range entries {
		// A rewind reads all of a scope's checkpoints at once.
		bloated := e.Kind == protocol.EntryCheckpoint && (len(e.Calls) > 0 || len(e.Text)+len(e.Data)+len(e.CallID)+len(e.Reason) >= 256)
		if e.Seq < 1 || !slices.Contains(entryKinds, e.Kind) || bloated ||
			e.Kind == protocol.EntryRecovery && (!eventReason.MatchString(e.Reason) || slices.Contains(v1alpha1.Phases, v1alpha1.Phase(e.Reason))) {
			return struct{}{}, refuse(http.StatusBadRequest, "entry %d of kind %.40q with reason %.80q is not one that a runner may write", e.Seq, e.Kind, e.Reason)
		}
	}
	return struct{}{}, g.journal.Append(ctx, lease, entries)
}

func (g *Gateway) ask(ctx context.Context, lease journal.Lease, r protocol.Request) (protocol.Reply, error) {
	switch {
	case r.Key == "" || len(r.Key) > 512 || strings.ContainsRune(r.Key, 0):
		return protocol.Reply{}, refuse(http.StatusBadRequest, "a request needs a key of 1 to 512 bytes")
	case r.Finish != nil && len(r.Finish.Output) > protocol.MaxOutput:
		return protocol.Reply{}, refuse(http.StatusRequestEntityTooLarge, "the output has %d bytes, and the limit is %d", len(r.Finish.Output), protocol.MaxOutput)
	case r.TaskOutput != nil:
		if reply, handed, err := g.handedOutput(ctx, lease, *r.TaskOutput); handed || err != nil {
			return reply, err
		}
	}
	err := g.journal.Ask(ctx, lease, r)
	if errors.Is(err, journal.ErrTooLarge) && r.Key == protocol.KeyEnd {
		return protocol.Reply{}, refuse(http.StatusRequestEntityTooLarge, "the result is too large")
	}
	if errors.Is(err, journal.ErrTooLarge) {
		return protocol.Reply{Text: fmt.Sprintf("The call was not made: %v.", err), IsError: true}, nil
	}
	if err != nil || r.Key == protocol.KeyEnd {
		return protocol.Reply{}, err
	}
	reply, err := g.journal.AwaitReply(ctx, lease, r.Key)
	if err == nil && reply.OutputOf != "" && r.TaskOutput != nil {
		var output string
		output, err = g.journal.Output(ctx, reply.OutputOf)
		reply = protocol.Reply{Text: reply.Text + "\n" + page(output, r.TaskOutput.Offset)}
	}
	if err == nil && reply.FailedRun != "" && r.TaskOutput != nil {
		failure := protocol.Result{FailedRun: reply.FailedRun, Output: reply.Text}
		err = g.readOutput(ctx, &failure, protocol.MaxBody)
		reply = protocol.Reply{Text: page(failure.Output, r.TaskOutput.Offset), IsError: true}
	}
	return reply, err
}
