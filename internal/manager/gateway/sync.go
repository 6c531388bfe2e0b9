package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/protocol"
)

const (
	// maxSyncBody has room for the leases of a Pod with the most tasks.
	maxSyncBody = 64 << 10
	// One poll hands over no more leases once it has this many bytes or has taken this long. The runner can then start
	// those tasks, and it polls again at once for the rest.
	handOverBytes = 8 << 20
	handOverTime  = time.Second
	// withheldPause keeps a runner from polling without pause for a lease that cannot be handed over yet.
	withheldPause = time.Second / 2
)

// poller is a runner Pod that is polling.
type poller struct {
	uid string
	// scope is empty if the manager's cache does not have the Pod.
	scope string
	// held are the leases that the runner knows of.
	held []string
}

// sync is a runner's heartbeat, and tells it of its leases. It takes nothing from the memory quota but for a
// hand-over, so no load keeps a heartbeat out.
func (g *Gateway) sync(w http.ResponseWriter, r *http.Request) error {
	runner, err := g.readPoll(w, r)
	if err != nil {
		return err
	}
	ctx, cancel := g.untilShutdown(r.Context())
	defer cancel()
	if err := g.beat(ctx, runner); err != nil {
		return err
	}
	leases, err := g.journal.AwaitLeases(ctx, runner.uid, runner.held)
	if ctx.Err() != nil && g.accepting.Err() == nil && len(runner.held) > 0 {
		// Only a hint, by which the next Pod starts while Kubernetes finds out that this one is dead.
		_ = g.journal.HangUp(g.accepting, runner.scope, runner.uid)
	}
	if err != nil {
		return err
	}
	encoded := response{g.memory.NewBuffer(runner.scope)}
	defer encoded.buffer.Close()
	if err := g.encodeLeases(ctx, encoded, runner, leases); err != nil {
		return err
	}
	encoded.send(w)
	return nil
}

func (g *Gateway) readPoll(w http.ResponseWriter, r *http.Request) (poller, error) {
	caller, err := g.auth.pollingPod(r)
	if err != nil {
		return poller{}, err
	}
	var in protocol.Sync
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxSyncBody)).Decode(&in); err != nil {
		return poller{}, unreadable(r.Context(), err)
	}
	var object corev1.Pod
	err = g.client.Get(r.Context(), caller.NamespacedName, &object, client.UnsafeDisableDeepCopy)
	if client.IgnoreNotFound(err) != nil {
		return poller{}, err
	}
	runner := poller{uid: string(caller.UID), held: in.Held}
	if object.UID == caller.UID {
		runner.scope = object.Labels[v1alpha1.LabelScope]
	} else if len(in.Held) == 0 {
		return poller{}, refuse(http.StatusUnauthorized, "Pod %s is not known as one of Belay's", caller.NamespacedName)
	}
	return runner, nil
}

func (g *Gateway) beat(ctx context.Context, runner poller) error {
	if runner.scope == "" {
		return nil
	}
	return g.journal.Beat(ctx, runner.scope, runner.uid)
}

// keepBeating counts heartbeats for a runner until stop is called. A runner cannot poll again while the gateway is
// still preparing its answer, and must not lose its leases for that.
func (g *Gateway) keepBeating(ctx context.Context, runner poller) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var beating sync.WaitGroup
	beating.Go(func() {
		ticks := time.Tick(protocol.Heartbeat)
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				// Silence is not counted while the journal takes no writes.
				_ = g.beat(ctx, runner)
			}
		}
	})
	return func() {
		cancel()
		beating.Wait()
	}
}

// encodeLeases writes a protocol.Leases. It does so piece by piece, so that only one assignment is in memory at a time.
func (g *Gateway) encodeLeases(ctx context.Context, out response, runner poller, leases []string) error {
	var held, granted []string
	for _, id := range leases {
		if slices.Contains(runner.held, id) {
			held = append(held, id)
		} else {
			granted = append(granted, id)
		}
	}
	if len(granted) == 0 {
		return encodeJSON(out, protocol.Leases{Held: held})
	}
	if _, err := io.WriteString(out, `{"new":[`); err != nil {
		return err
	}
	handed, err := g.encodeAssignments(ctx, out, runner, granted)
	if err != nil {
		return err
	}
	if len(handed) == 0 && len(held) == len(runner.held) {
		select {
		case <-ctx.Done():
		case <-time.After(withheldPause):
		}
	}
	ids, err := json.Marshal(append(held, handed...))
	if err != nil {
		return err
	}
	// This goes past the share of a busy workflow, which must not make a poll fail.
	_, err = out.buffer.Write(slices.Concat([]byte(`],"held":`), ids, []byte("}")))
	return err
}

// encodeAssignments writes the assignments of new leases with commas between them, and returns which it wrote.
func (g *Gateway) encodeAssignments(
	ctx context.Context, out response, runner poller, leases []string,
) ([]string, error) {
	stop := g.keepBeating(ctx, runner)
	defer stop()
	room := g.memory.NewReservation(runner.scope)
	defer room.Release()
	start := time.Now()
	var handed []string
	for _, id := range leases {
		if len(handed) > 0 && (out.buffer.Len() > handOverBytes || time.Since(start) > handOverTime) {
			break
		}
		assignment, err := g.handOver(ctx, room, id, runner.uid)
		if err == nil {
			err = encodeJSON(listItem{out, len(handed) == 0}, assignment)
		}
		room.Release()
		_, modelGone := errors.AsType[*agentmodel.UnusableError](err)
		switch {
		case err == nil:
			handed = append(handed, id)
		case modelGone, errors.Is(err, journal.ErrLeaseLost):
			// The task's status says why it waits. The Pod's other tasks need not wait with it.
		case errors.Is(err, memory.ErrBusy):
			return handed, nil
		default:
			return nil, err
		}
	}
	return handed, nil
}

// listItem takes the one write in which a json.Encoder hands on a value. It puts a comma before all but the first,
// and only if there is room for the value.
type listItem struct {
	list  response
	first bool
}

func (l listItem) Write(value []byte) (int, error) {
	if err := l.list.buffer.Expect(l.list.buffer.Len() + int64(len(value)) + 1); err != nil {
		return 0, err
	}
	if !l.first {
		if _, err := io.WriteString(l.list, ","); err != nil {
			return 0, err
		}
	}
	return l.list.Write(value)
}
