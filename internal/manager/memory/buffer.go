package memory

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// largestResident is the size past which a Buffer is always in a file, so that a few large ones do not push all the
// ordinary ones out of memory.
const largestResident = 4 << 20

// Buffer holds a body: in memory while the quota has room, and otherwise in a temporary file that has no name.
// It may be read while it is written, and must be closed.
type Buffer struct {
	quota *Quota
	owner string

	mu   sync.RWMutex
	data []byte
	file *os.File
	size int64
	// counted and resident are what the buffer holds of the quota's buffered and resident bytes.
	counted, resident int64
	closed            bool
}

// NewBuffer returns an empty buffer.
func (q *Quota) NewBuffer(owner string) *Buffer { return &Buffer{quota: q, owner: owner} }

// Expect takes the owner's share for a body of a known size, or returns ErrBusy. Without it a buffer takes whatever is
// written, which is right only for what cannot be had again, such as a provider's reply.
func (b *Buffer) Expect(size int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if size <= max(smallBytes, b.counted) {
		return nil
	}
	if !b.quota.buffered.tryAcquire(b.owner, size-b.counted) {
		return ErrBusy
	}
	b.counted = size
	return nil
}

// Receive copies a request's body into the buffer. length is negative if it is not known, and limit then stands in.
func (b *Buffer) Receive(body io.Reader, length, limit int64) error {
	if length < 0 {
		if err := b.Expect(limit); err != nil {
			return err
		}
		_, err := io.Copy(b, body)
		return err
	}
	if err := b.Allocate(length); err != nil {
		return err
	}
	_, err := io.CopyN(b, body, length)
	return err
}

// Allocate is Expect that also makes the room, so that the buffer does not grow step by step.
func (b *Buffer) Allocate(size int64) error {
	if err := b.Expect(size); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.grow(size)
}

// Write appends to the buffer. It never waits for room.
func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.write(p)
}

func (b *Buffer) write(p []byte) (int, error) {
	size := b.size + int64(len(p))
	if err := b.grow(size); err != nil {
		return 0, err
	}
	if b.file == nil {
		b.data = append(b.data, p...)
	} else if _, err := b.file.WriteAt(p, b.size); err != nil {
		return 0, fileError(err)
	}
	b.size = size
	b.count()
	return len(p), nil
}

// Replace makes data the buffer's content. The buffer may keep data, which the caller must not change.
func (b *Buffer) Replace(data []byte) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.empty()
	if b.closed || !b.reside(int64(cap(data))) {
		_, err := b.write(data)
		return err
	}
	b.data, b.size = data, int64(len(data))
	b.count()
	return nil
}

// Len returns the number of bytes in the buffer.
func (b *Buffer) Len() int64 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.size
}

// ReadAt implements io.ReaderAt.
func (b *Buffer) ReadAt(p []byte, offset int64) (int, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	switch {
	case b.closed:
		return 0, os.ErrClosed
	case b.file != nil:
		return b.file.ReadAt(p, offset)
	}
	return bytes.NewReader(b.data).ReadAt(p, offset)
}

// CopyTo writes the bytes from one offset up to another, in small pieces.
func (b *Buffer) CopyTo(w io.Writer, from, to int64) error {
	_, err := io.CopyN(w, io.NewSectionReader(b, from, to-from), to-from)
	return err
}

// WriteTo writes the whole content, in one piece if it is in memory. The buffer cannot change meanwhile.
func (b *Buffer) WriteTo(w io.Writer) (int64, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.file != nil {
		return io.Copy(w, io.NewSectionReader(b.file, 0, b.size))
	}
	return bytes.NewReader(b.data).WriteTo(w)
}

// Bytes returns the whole content, which the caller must not change and must have a Reservation for.
func (b *Buffer) Bytes() ([]byte, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if b.file == nil {
		return b.data, nil
	}
	data := make([]byte, b.size)
	if _, err := b.file.ReadAt(data, 0); err != nil {
		return nil, fileError(err)
	}
	return data, nil
}

// Close frees the buffer. Closing it again does nothing.
func (b *Buffer) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.empty()
	if b.counted > 0 {
		b.quota.buffered.release(b.owner, b.counted)
	}
	b.counted, b.closed = 0, true
}

func (b *Buffer) count() {
	if b.size > max(smallBytes, b.counted) {
		b.quota.buffered.force(b.owner, b.size-b.counted)
		b.counted = b.size
	}
}

// grow makes room for the content to reach a size.
func (b *Buffer) grow(size int64) error {
	if b.closed {
		return os.ErrClosed
	}
	if b.file != nil || size <= int64(cap(b.data)) {
		return nil
	}
	capacity := max(size, 2*int64(cap(b.data)))
	if !b.reside(capacity) {
		return b.moveToFile()
	}
	b.data = append(make([]byte, 0, capacity), b.data...)
	return nil
}

// reside reports whether the buffer may have that many bytes in memory, and takes them from the quota if so.
func (b *Buffer) reside(capacity int64) bool {
	if capacity <= smallBytes {
		return true
	}
	if capacity > largestResident || !b.quota.resident.TryAcquire(capacity-b.resident) {
		return false
	}
	b.resident = capacity
	return true
}

func (b *Buffer) moveToFile() error {
	file, err := os.CreateTemp("", "belay-body-")
	if err != nil {
		return fileError(err)
	}
	// Without a name, the file goes when it is closed or the manager dies.
	removeErr := os.Remove(file.Name())
	_, writeErr := file.Write(b.data)
	if err := errors.Join(removeErr, writeErr); err != nil {
		_ = file.Close()
		return fileError(err)
	}
	size := b.size
	b.empty()
	b.file, b.size = file, size
	return nil
}

func (b *Buffer) empty() {
	if b.file != nil {
		_ = b.file.Close()
	}
	if b.resident > 0 {
		b.quota.resident.Release(b.resident)
	}
	b.data, b.file, b.size, b.resident = nil, nil, 0, 0
}

// ErrFile marks a failure of the manager's own disk, which is no fault of the request.
var ErrFile = errors.New("the manager cannot keep a body in its temporary folder")

func fileError(err error) error { return fmt.Errorf("%w: %w", ErrFile, err) }
