// Package memory keeps what the gateway holds for its callers within the manager's memory, whatever they send.
//
// A Quota is divided into parts, and an owner (usually a scope) gets a fair share of each:
//
//   - Every open request has a place (Admit). A request that finds none is refused, and its runner asks again.
//   - Bytes that wait for the network or for a rate limit lie in a Buffer, which moves to a file when memory is short.
//     Writing to a Buffer never waits. That matters because a Pod's requests share one HTTP/2 connection, on which a
//     body that nobody reads would hold up the Pod's heartbeat.
//   - Decoding and encoding need whole bodies in memory, and wait for a Reservation.
//   - Sending a body to a provider takes a buffer of the HTTP client's, and waits for that (Upload).
//
// Two rules keep this free of deadlock. Nobody waits for a Reservation while holding one. And whoever holds one
// waits for nothing but the journal and the API server: never for a runner, a provider, a limit or a person.
package memory

import (
	"context"
	"errors"

	"golang.org/x/sync/semaphore"
)

const (
	// placeBytes is what an open request or a connection to a provider costs besides its bodies.
	placeBytes = 64 << 10
	// smallBytes is the size up to which a buffer, a reservation or an upload is covered by its request's place.
	smallBytes = 16 << 10
	// quickBytes is the largest reservation that does not queue with the large ones. An ordinary turn therefore does
	// not wait while a huge conversation is loaded.
	quickBytes = 8 << 20
	// uploadBytes is the largest buffer in which Go's HTTP/2 client sends a body.
	uploadBytes = 512 << 10
	// bufferedBytes bounds all Buffers together, in memory and in files.
	bufferedBytes = 8 << 30
)

// ErrBusy refuses a request for now, because its owner holds its share.
var ErrBusy = errors.New("the manager holds as many requests of this workflow as it has room for")

// Quota is one manager's memory for the gateway. It is safe for concurrent use.
type Quota struct {
	places, quick, large, uploads, buffered *pool
	// resident is the part of buffered that may be in memory.
	resident *semaphore.Weighted
}

// NewQuota divides two thirds of a manager's memory. The rest is for the controllers and the garbage collector.
func NewQuota(limit int64) *Quota { return NewQuotaBuffering(limit, bufferedBytes) }

// NewQuotaBuffering is NewQuota with another bound on all its Buffers together.
func NewQuotaBuffering(limit, buffered int64) *Quota {
	return &Quota{
		places:   newPool(limit / 4),
		quick:    newPool(limit / 16),
		large:    newPool(limit / 4),
		uploads:  newPool(limit / 32),
		resident: semaphore.NewWeighted(limit / 16),
		buffered: newPool(buffered),
	}
}

// Admit takes a place for a request, or returns ErrBusy.
func (q *Quota) Admit(owner string) (leave func(), err error) {
	if !q.places.tryAcquire(owner, placeBytes) {
		return nil, ErrBusy
	}
	return func() { q.places.release(owner, placeBytes) }, nil
}

// Occupy takes a place for work that an admitted request has started and that may outlive it.
func (q *Quota) Occupy(owner string) (leave func()) {
	q.places.force(owner, placeBytes)
	return func() { q.places.release(owner, placeBytes) }
}

// Upload waits until a body of the given size may be sent to a provider.
func (q *Quota) Upload(ctx context.Context, owner string, size int64) (done func(), err error) {
	if size <= smallBytes {
		return func() {}, nil
	}
	size = min(size, uploadBytes, q.uploads.capacity)
	if err := q.uploads.acquire(ctx, owner, size); err != nil {
		return nil, err
	}
	return func() { q.uploads.release(owner, size) }, nil
}
