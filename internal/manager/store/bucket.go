package store

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"belay.dev/belay/internal/manager/archive"
)

// pauseFactor is how many times as long as a timeout took the bucket is then left alone. A task waits for its
// checkpoint, so a bucket that does not answer may cost it a fifth of its time, and not a minute for each turn.
const pauseFactor = 4

// bucket is a journal.PackStorage that fails at once for a while after it has timed out.
type bucket struct {
	*archive.Bucket
	clock clock.PassiveClock

	mu      sync.Mutex
	timeout error
	resume  time.Time
}

func (b *bucket) Put(ctx context.Context, key string, content *io.SectionReader) error {
	return b.try(func() error { return b.PutPack(ctx, key, content) })
}

func (b *bucket) Read(ctx context.Context, key string, offset, length int64, to io.Writer) error {
	return b.try(func() error { return b.ReadPack(ctx, key, offset, length, to) })
}

func (b *bucket) Delete(ctx context.Context, key string) error {
	return b.try(func() error { return b.DeletePack(ctx, key) })
}

func (b *bucket) try(request func() error) error {
	began := b.clock.Now()
	b.mu.Lock()
	timeout, paused := b.timeout, began.Before(b.resume)
	b.mu.Unlock()
	if paused {
		return timeout
	}
	err := request()
	if cause, ok := errors.AsType[net.Error](err); ok && cause.Timeout() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.timeout, b.resume = err, b.clock.Now().Add(pauseFactor*b.clock.Since(began))
	}
	return err
}
