package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/protocol"
)

const maxRequestKey = 512

// ask files a runner's request to the controller, and waits for the reply.
func (g *Gateway) ask(
	ctx context.Context, lease journal.Lease, room *memory.Reservation, r protocol.Request,
) (protocol.Reply, error) {
	if err := cmp.Or(checkRequest(r), checkFiles(lease, r)); err != nil {
		return protocol.Reply{}, err
	}
	// The rest of the request, which may be large, is not kept during the waits below.
	key, readsOutput, page := r.Key, r.TaskOutput != nil, pageRange{}
	if readsOutput {
		page = pageRange{offset: r.TaskOutput.Offset, limit: r.TaskOutput.Limit}
		text, err := g.readHanded(ctx, lease, room, r.TaskOutput.TaskID, page)
		if err != nil || text != "" {
			return protocol.Reply{Text: text}, err
		}
	}

	err := g.journal.Ask(ctx, lease, r)
	tooLarge := errors.Is(err, journal.ErrTooLarge)
	switch {
	case tooLarge && key == protocol.KeyEnd:
		return protocol.Reply{}, refuse(http.StatusRequestEntityTooLarge, "the result is too large")
	case tooLarge:
		return protocol.Reply{Text: fmt.Sprintf("The call was not made: %v.", err), IsError: true}, nil
	case err != nil || key == protocol.KeyEnd || key == protocol.MergedKey(lease.ID):
		return protocol.Reply{}, err
	}

	room.Release()
	reply, err := g.journal.AwaitReply(ctx, lease, key)
	if err != nil || !readsOutput {
		return reply, err
	}
	return g.addOutput(ctx, room, reply, page)
}

func checkRequest(r protocol.Request) error {
	if r.Key == "" || len(r.Key) > maxRequestKey || strings.ContainsRune(r.Key, 0) {
		return refuse(http.StatusBadRequest, "a request needs a key of 1 to %d bytes", maxRequestKey)
	}
	if r.Finish != nil && len(r.Finish.Output) > protocol.MaxOutput {
		return refuse(http.StatusRequestEntityTooLarge,
			"the output has %d bytes, and the limit is %d", len(r.Finish.Output), protocol.MaxOutput)
	}
	return nil
}

// addOutput completes the controller's reply to TaskOutput, which only names the run whose output is meant.
func (g *Gateway) addOutput(
	ctx context.Context, room *memory.Reservation, reply protocol.Reply, page pageRange,
) (protocol.Reply, error) {
	switch {
	case reply.OutputOf != "":
		text, err := g.readPage(ctx, room, protocol.Result{RunID: reply.OutputOf}, page)
		return protocol.Reply{Text: reply.Text + "\n" + text}, err
	case reply.FailedRun != "":
		text, err := g.readPage(ctx, room, protocol.Result{FailedRun: reply.FailedRun, Output: reply.Text}, page)
		return protocol.Reply{Text: text, IsError: true}, err
	}
	return reply, nil
}

// alone tells a runner whether a change that it finds in the workspace can only be its own task's.
func (g *Gateway) alone(ctx context.Context, lease journal.Lease, _ struct{}) (bool, error) {
	return g.journal.Alone(ctx, lease)
}
