package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"belay.dev/belay/internal/protocol"
)

// A pack is its blobs, each a zstd frame, then a table with a row for each, and then a footer. A row is a blob's ID
// and the length of its frame. The footer is the number of rows and packMagic. Numbers have four bytes, big-endian.
const (
	packMagic  = "BLY1"
	rowSize    = sha256.Size + 4
	footerSize = 4 + len(packMagic)
	// A pack is closed when it has fullPack bytes or maxBlobs blobs. The journal keeps a copy of each table, and
	// maxBlobs keeps that write small.
	fullPack = 16 << 20
	maxBlobs = 8192
	// maxFrame allows for what zstd adds to a blob that it cannot compress.
	maxFrame = maxChunk + 1<<10
)

// workers is how many goroutines read or write one snapshot.
const workers = 4

// Neither constructor can fail with these options.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(maxChunk), zstd.WithEncoderConcurrency(workers), zstd.WithLowerEncoderMem(true))
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(2*maxChunk), zstd.WithDecoderConcurrency(workers))
		return decoder
	})
)

// ErrNotPack refuses bytes that are not laid out as a pack.
var ErrNotPack = errors.New("the body is not a pack of files")

// ReadContents returns a pack's table, and the number of its blobs.
func ReadContents(pack *io.SectionReader) (contents []byte, blobs int, err error) {
	footerAt := pack.Size() - int64(footerSize)
	if footerAt < 0 {
		return nil, 0, ErrNotPack
	}
	footer := make([]byte, footerSize)
	if _, err := pack.ReadAt(footer, footerAt); err != nil && !errors.Is(err, io.EOF) {
		return nil, 0, err
	}
	rows := int64(binary.BigEndian.Uint32(footer))
	tableAt := footerAt - rows*rowSize
	if !bytes.HasSuffix(footer, []byte(packMagic)) || rows == 0 || rows > maxBlobs || tableAt < 0 {
		return nil, 0, ErrNotPack
	}
	contents = make([]byte, rows*rowSize)
	if _, err := pack.ReadAt(contents, tableAt); err != nil {
		return nil, 0, err
	}
	var framesEnd int64
	for _, frame := range frames(contents) {
		if frame.length == 0 || frame.length > maxFrame {
			return nil, 0, ErrNotPack
		}
		framesEnd += int64(frame.length)
	}
	if framesEnd != tableAt {
		return nil, 0, ErrNotPack
	}
	return contents, int(rows), nil
}

// span is where a frame is in its pack.
type span struct{ offset, length uint32 }

func frames(contents []byte) iter.Seq2[ID, span] {
	return func(yield func(ID, span) bool) {
		var frame span
		for ; len(contents) >= rowSize; contents = contents[rowSize:] {
			frame = span{offset: frame.offset + frame.length, length: binary.BigEndian.Uint32(contents[sha256.Size:])}
			if !yield(ID(contents), frame) {
				return
			}
		}
	}
}

// packBuilder gathers a pack. Folders' lists go together at its end, so that walking a snapshot reads few files.
type packBuilder struct{ files, lists section }

type section struct{ frames, table []byte }

func (b *packBuilder) add(id ID, frame []byte, isList bool) {
	part := &b.files
	if isList {
		part = &b.lists
	} else if len(part.frames) > maxChunk {
		// A buffer that grew step by step would leave several times its size as garbage.
		part.frames = slices.Grow(part.frames, protocol.MaxPack-len(part.frames))
	}
	part.frames = append(part.frames, frame...)
	part.table = binary.BigEndian.AppendUint32(append(part.table, id[:]...), uint32(len(frame)))
}

func (b *packBuilder) blobs() int { return (len(b.files.table) + len(b.lists.table)) / rowSize }

func (b *packBuilder) full() bool {
	return b.blobs() == maxBlobs || len(b.files.frames)+len(b.lists.frames) >= fullPack
}

// finish returns the pack. The builder is of no more use then.
func (b *packBuilder) finish() []byte {
	pack := append(b.files.frames, b.lists.frames...) //nolint:gocritic // The builder lets go of that buffer.
	pack = append(append(pack, b.files.table...), b.lists.table...)
	return append(binary.BigEndian.AppendUint32(pack, uint32(b.blobs())), packMagic...)
}
