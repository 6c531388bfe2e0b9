package snapshot

import (
	"context"
	"fmt"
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
	fetch  func() ([]byte, error)
}

func (c *blockCache) read(ctx context.Context, at place) ([]byte, error) {
	var frame []byte
	offset, end := at.frame.offset, at.frame.offset+at.frame.length
	for offset < end {
		b := c.blockAt(ctx, at, offset/blockSize*blockSize)
		data, err := b.fetch()
		if err != nil {
			c.forget(b)
			return nil, err
		}
		part := data[offset-b.start : min(end-b.start, blockSize)]
		if len(part) == int(at.frame.length) {
			return part, nil
		}
		frame = append(frame, part...)
		offset += uint32(len(part))
	}
	return frame, nil
}

func (c *blockCache) blockAt(ctx context.Context, at place, start uint32) *block {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, b := range slices.Backward(c.recent) {
		if b.start == start && b.digest == at.pack.digest {
			c.recent = append(slices.Delete(c.recent, i, i+1), b)
			return b
		}
	}
	if len(c.recent) == cachedBlocks {
		c.recent = slices.Delete(c.recent, 0, 1)
	}
	b := &block{digest: at.pack.digest, start: start}
	b.fetch = sync.OnceValues(func() ([]byte, error) {
		length := int64(min(blockSize, at.pack.framesEnd-start))
		data, err := at.remote.ReadPack(ctx, at.pack.digest, int64(start), length)
		if err == nil && int64(len(data)) != length {
			err = fmt.Errorf("the store sent %d bytes of pack %.12s instead of %d", len(data), at.pack.digest, length)
		}
		return data, err
	})
	c.recent = append(c.recent, b)
	return b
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
