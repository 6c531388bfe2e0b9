package isolated

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"

	"belay.dev/belay/internal/protocol"
)

// longestPause is how long a store that works again may go unnoticed.
const longestPause = 5 * time.Second

// waiter waits for a store that is full or down.
type waiter struct {
	// show has status tell of the wait, or with the zero value of its end. It may be nil.
	show func(context.Context, protocol.StoreWait) error
}

func forLease(session protocol.Session) *waiter {
	asked := 0
	return &waiter{show: func(ctx context.Context, wait protocol.StoreWait) error {
		asked++
		key := fmt.Sprintf("store/%s/%d", session.Lease, asked)
		_, err := session.Ask(ctx, protocol.Request{Key: key, StoreWait: &wait})
		return err
	}}
}

// untilStoreWorks does some work again for as long as the store refuses it for now. The manager bounds that.
func (w *waiter) untilStoreWorks(ctx context.Context, work func() error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 200*time.Millisecond, longestPause
	var shown protocol.StoreWait
	for {
		err := work()
		wait := waitFor(err)
		changed := wait.Full != shown.Full || (wait.Message == "") != (shown.Message == "")
		if changed && w.show != nil {
			if err := w.show(ctx, wait); err != nil {
				return err
			}
			shown = wait
		}
		if wait.Message == "" {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w, while the store said: %s", context.Cause(ctx), wait.Message)
		case <-time.After(pauses.NextBackOff()):
		}
	}
}

// waitFor returns the zero value unless an error is one of the store's that passes.
func waitFor(err error) protocol.StoreWait {
	refused, ok := errors.AsType[*protocol.RefusedError](err)
	if !ok || refused.Status != protocol.StatusStoreFull && refused.Status != protocol.StatusStoreUnavailable {
		return protocol.StoreWait{}
	}
	return protocol.StoreWait{Message: refused.Message, Full: refused.Status == protocol.StatusStoreFull}
}
