package snapshot

import (
	"context"
	"slices"
	"sync"

	"belay.dev/belay/internal/protocol"
)

const (
	blockSize = protocol.MaxPackRead
	// cachedBlocks leaves each worker a few blocks of files and of lists.
	cachedBlocks = 6 * workers
)

// blockCache reads packs in whole blocks. Files are packed in about the order in which a walk meets them, so one
// request brings hundreds of small ones.
type blockCache struct {
	mu sync.Mutex
	// recent ends with the block that was used last.
	recent []*block
}

type block struct {
	digest string
	start  uint32
	// data is valid once fetch has returned nil.
	data  []byte
	fetch func() error
	// readers counts those that use data now. The cache's lock guards it.
	readers int
}

// appendFrame appends the frame that is at a place.
func (c *blockCache) appendFrame(ctx context.Context, to []byte, at place) ([]byte, error) {
	offset, end := at.frame.offset, at.frame.offset+at.frame.length
	for offset < end {
		b := c.acquire(ctx, at, offset/blockSize*blockSize)
		if err := b.fetch(); err != nil {
			c.forget(b)
			return nil, err
		}
		part := b.data[offset-b.start : min(end-b.start, blockSize)]
		to = append(to, part...)
		offset += uint32(len(part))
		c.release(b)
	}
	return to, nil
}

// acquire returns a block, whose data stays as it is until it is released.
func (c *blockCache) acquire(ctx context.Context, at place, start uint32) *block {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, b := range slices.Backward(c.recent) {
		if b.start == start && b.digest == at.pack.digest {
			c.recent = append(slices.Delete(c.recent, i, i+1), b)
			b.readers++
			return b
		}
	}
	length := int(min(blockSize, at.pack.framesEnd-start))
	b := &block{digest: at.pack.digest, start: start, readers: 1}
	b.data = slices.Grow(c.makeRoom(), length)[:length]
	b.fetch = sync.OnceValue(func() error { return at.remote.ReadPack(ctx, b.digest, int64(start), b.data) })
	c.recent = append(c.recent, b)
	return b
}

// makeRoom drops the oldest block of a full cache, and returns its memory if nobody reads that.
func (c *blockCache) makeRoom() []byte {
	if len(c.recent) < cachedBlocks {
		return nil
	}
	oldest := c.recent[0]
	c.recent = slices.Delete(c.recent, 0, 1)
	if oldest.readers > 0 {
		return nil
	}
	return oldest.data[:0]
}

func (c *blockCache) release(b *block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b.readers--
}

func (c *blockCache) forget(failed *block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent = slices.DeleteFunc(c.recent, func(b *block) bool { return b == failed })
}

func (c *blockCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent = nil
}
