package modelproxy

import (
	"io"
	"sync"
	"time"

	"belay.dev/belay/internal/manager/memory"
)

// keepSent is how long a body is kept once it is sent. A server that was closing the connection says so within a
// round trip, and the body is then needed again.
const keepSent = 2 * staleWithin

// upload is a request's body on its way to the provider. It lets go of the body long before the reply has ended.
type upload struct {
	body *memory.Buffer
	size int64
	// done gives back the memory for sending. Calling it again does nothing.
	done func()

	mu     sync.Mutex
	expiry *time.Timer
}

// open returns the body from its start, for each try at sending it.
func (u *upload) open() (io.ReadCloser, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.expiry != nil {
		u.expiry.Stop()
	}
	return io.NopCloser(io.NewSectionReader(u.body, 0, u.size)), nil
}

// written is called when the transport has sent the whole body.
func (u *upload) written() {
	u.done()
	u.mu.Lock()
	defer u.mu.Unlock()
	u.expiry = time.AfterFunc(keepSent, u.body.Close)
}

func (u *upload) close() {
	u.done()
	u.body.Close()
}
