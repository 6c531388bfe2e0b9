package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/manager/modelcall/modelproxy"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// handler answers an error with the status that tells the client whether to try again.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := h(w, r)
	if err == nil {
		return
	}
	status := modelproxy.WriteOwnError(w, err)
	if status == http.StatusServiceUnavailable && !errors.Is(err, context.Canceled) {
		log.Error(err, "Serving a request", "pattern", r.Pattern)
	}
}

func refuse(status int, format string, args ...any) error {
	return &protocol.RefusedError{Status: status, Message: fmt.Sprintf(format, args...)}
}

// forPod serves a JSON request of one of Belay's Pods.
func forPod[In, Out any](g *Gateway, serve func(context.Context, pod, In) (Out, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		caller, err := g.auth.pod(r)
		if err != nil {
			return err
		}
		answer := func(ctx context.Context, _ *memory.Reservation, in In) (Out, error) {
			return serve(ctx, caller, in)
		}
		return serveJSON(g, w, r, caller.Namespace, answer)
	}
}

// forLease serves a JSON request under a lease that the calling Pod holds.
func forLease[In, Out any](g *Gateway, serve func(context.Context, journal.Lease, In) (Out, error)) handler {
	answer := func(ctx context.Context, lease journal.Lease, _ *memory.Reservation, in In) (Out, error) {
		return serve(ctx, lease, in)
	}
	return forLeaseWithRoom(g, answer)
}

// forLeaseWithRoom is forLease for an endpoint that must resize its reservation, because it waits for long or reads
// more than its request's size suggests.
func forLeaseWithRoom[In, Out any](
	g *Gateway, serve func(context.Context, journal.Lease, *memory.Reservation, In) (Out, error),
) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		lease, err := g.lease(r)
		if err != nil {
			return err
		}
		return serveJSON(g, w, r, lease.Scope, func(ctx context.Context, room *memory.Reservation, in In) (Out, error) {
			return serve(ctx, lease, room, in)
		})
	}
}

// serveJSON decodes a request and answers it, within the owner's share of the manager's memory.
func serveJSON[In, Out any](
	g *Gateway, w http.ResponseWriter, r *http.Request, owner string,
	serve func(context.Context, *memory.Reservation, In) (Out, error),
) error {
	ctx, cancel := g.untilShutdown(r.Context())
	defer cancel()
	return respond(g, w, owner, func(room *memory.Reservation) (out Out, err error) {
		body := g.memory.NewBuffer(owner)
		in, err := readJSON[In](w, r, body, room)
		body.Close()
		if err != nil {
			return out, err
		}
		return serve(ctx, room, in)
	})
}

// respond admits a request and sends what answer returns. The reservation lasts until that has been encoded.
func respond[Out any](
	g *Gateway, w http.ResponseWriter, owner string, answer func(*memory.Reservation) (Out, error),
) error {
	leave, err := g.memory.Admit(owner)
	if err != nil {
		return err
	}
	defer leave()
	room := g.memory.NewReservation(owner)
	defer room.Release()
	out, err := answer(room)
	if err != nil {
		return err
	}
	encoded := response{g.memory.NewBuffer(owner)}
	defer encoded.buffer.Close()
	if err := encodeJSON(encoded, out); err != nil {
		return err
	}
	room.Release()
	encoded.send(w)
	return nil
}

// untilShutdown returns a context that also ends when a shutdown begins.
func (g *Gateway) untilShutdown(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(g.accepting, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// lease returns the lease that a request names, without what only a hand-over needs. Those texts can come to
// megabytes, and a request may be open for an hour.
func (g *Gateway) lease(r *http.Request) (journal.Lease, error) {
	caller, err := g.auth.pod(r)
	if err != nil {
		return journal.Lease{}, err
	}
	// The controller deletes such a Pod, but a manager that has just started may hear from it first.
	var object corev1.Pod
	err = g.client.Get(r.Context(), caller.NamespacedName, &object, client.UnsafeDisableDeepCopy)
	if err == nil && pods.Orphaned(&object) {
		return journal.Lease{}, journal.ErrLeaseLost
	}
	lease, err := g.journal.Lease(r.Context(), r.PathValue("lease"), string(caller.UID))
	whole := lease.Assignment.Assignment
	lease.Assignment.Assignment = protocol.Assignment{
		Agent: protocol.Agent{Tools: whole.Agent.Tools, MaxJobs: whole.Agent.MaxJobs},
		Copy:  whole.Copy, Exclude: whole.Exclude,
	}
	return lease, err
}
