package memory

import "context"

// Reservation is the memory that one request is working in. It is not safe for concurrent use.
type Reservation struct {
	quota *Quota
	owner string
	// pool is nil while the reservation is empty.
	pool *pool
	size int64
}

// NewReservation returns an empty reservation.
func (q *Quota) NewReservation(owner string) *Reservation {
	return &Reservation{quota: q, owner: owner}
}

// Resize gives up what is reserved, and then waits for the new size. The caller must hold nothing large meanwhile.
// More than the quota has is granted once nothing else is reserved.
func (r *Reservation) Resize(ctx context.Context, size int64) error {
	r.Release()
	pool, size := r.quota.poolFor(size)
	if pool == nil {
		return nil
	}
	if err := pool.acquire(ctx, r.owner, size); err != nil {
		return err
	}
	r.pool, r.size = pool, size
	return nil
}

// Release empties the reservation, which can be used again.
func (r *Reservation) Release() {
	if r.pool != nil {
		r.pool.release(r.owner, r.size)
	}
	r.pool, r.size = nil, 0
}

// tryResize is Resize where that needs no wait. If it fails, the reservation is empty.
func (r *Reservation) tryResize(size int64) bool {
	pool, size := r.quota.poolFor(size)
	if size <= r.size {
		return true
	}
	r.Release()
	if !pool.tryAcquire(r.owner, size) {
		return false
	}
	r.pool, r.size = pool, size
	return true
}

// poolFor returns where a reservation comes from, and how much of that it takes. A small one takes nothing.
func (q *Quota) poolFor(size int64) (*pool, int64) {
	switch {
	case size <= smallBytes:
		return nil, 0
	case size <= min(quickBytes, q.quick.capacity):
		return q.quick, size
	}
	return q.large, min(size, q.large.capacity)
}

// Read is for a value that has to be read to learn how much memory the work on it needs. It returns the value once
// that much is reserved. If it has to wait, it drops the value meanwhile and reads it again.
func Read[T any](ctx context.Context, r *Reservation, read func() (value T, need int64, err error)) (T, error) {
	for {
		value, need, err := read()
		if err != nil || r.tryResize(need) {
			return value, err
		}
		if err := r.Resize(ctx, need); err != nil {
			return *new(T), err
		}
	}
}
