package snapshot

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/restic/chunker"
)

// Chunks have 128 KiB on average. They are small because each append to a file stores its last chunk again.
const (
	minChunk    = 64 << 10
	maxChunk    = 256 << 10
	averageBits = 16
	// polynomial is irreducible, as the chunker needs. With another, no stored chunk would be found again.
	polynomial = chunker.Pol(0x3DA3358B4DC173)
)

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 4*maxChunk) }}

// Split cuts content into chunks and calls each with their bytes, which are valid only during the call.
//
// previous are the chunks of an earlier version, or nil. They do not change the result. Where they still fit, they
// spare the search for the next cut, which takes longer than the hash.
func Split(content io.Reader, previous []Chunk, each func(ID, []byte) error) ([]Chunk, error) {
	in := readers.Get().(*bufio.Reader)
	in.Reset(content)
	defer readers.Put(in)
	defer in.Reset(nil)
	cuts := newCutter(previous)
	var chunks []Chunk
	for {
		ahead, err := in.Peek(maxChunk)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if len(ahead) == 0 {
			return chunks, nil
		}
		chunk := cuts.next(ahead)
		if err := each(chunk.ID, ahead[:chunk.Size]); err != nil {
			return nil, err
		}
		chunks = append(chunks, chunk)
		_, _ = in.Discard(int(chunk.Size)) // What has been peeked at can be discarded.
	}
}

// cutter finds where chunks end.
type cutter struct {
	// previous has the earlier version's chunks, and expected those that should come next.
	previous, expected []Chunk
}

func newCutter(previous []Chunk) cutter {
	// The last chunk ended because the content did, and not at a cut.
	previous = previous[:max(len(previous)-1, 0)]
	return cutter{previous: previous, expected: previous}
}

// next returns the first chunk of ahead, which has maxChunk bytes unless the content ends sooner.
func (c *cutter) next(ahead []byte) Chunk {
	if len(c.expected) > 0 {
		guess := c.expected[0]
		if guess.Size >= minChunk && int(guess.Size) <= len(ahead) && guess == chunkOf(ahead[:guess.Size]) {
			c.expected = c.expected[1:]
			return guess
		}
	}
	chunk := chunkOf(ahead[:firstCut(ahead)])
	c.expected = nil
	if at := slices.Index(c.previous, chunk); at >= 0 {
		c.expected = c.previous[at+1:]
	}
	return chunk
}

func firstCut(ahead []byte) int {
	if len(ahead) <= minChunk {
		return len(ahead)
	}
	search := chunker.NewBase(polynomial,
		chunker.WithBaseBoundaries(minChunk, maxChunk), chunker.WithBaseAverageBits(averageBits))
	cut := search.NextSplitPoint(ahead)
	if cut < 0 {
		return len(ahead)
	}
	return cut
}

func chunkOf(data []byte) Chunk { return Chunk{ID: sha256.Sum256(data), Size: uint32(len(data))} }
