package checkpoint

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"sync"
)

// writeBuffers join chunks into larger writes, which cost the kernel half as much.
var writeBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 1<<20) }}

// sparseWriter writes chunks into a new file, and leaves a hole for each that has only zeros. Without that, a sparse
// file such as a disk image could need more room than the volume that it came from has. It must be closed.
type sparseWriter struct {
	file   *os.File
	buffer *bufio.Writer
	// offset is where the next chunk goes, and size is that of the whole file.
	offset, size int64
}

func newSparseWriter(file *os.File, offset, size int64) *sparseWriter {
	buffer := writeBuffers.Get().(*bufio.Writer)
	buffer.Reset(io.NewOffsetWriter(file, offset))
	return &sparseWriter{file: file, buffer: buffer, offset: offset, size: size}
}

func (w *sparseWriter) Write(chunk []byte) (int, error) {
	w.offset += int64(len(chunk))
	// The last chunk is always written, since that gives the file its size.
	if w.offset == w.size || len(bytes.TrimLeft(chunk, "\x00")) > 0 {
		return w.buffer.Write(chunk)
	}
	err := w.buffer.Flush()
	w.buffer.Reset(io.NewOffsetWriter(w.file, w.offset))
	return len(chunk), err
}

// Close writes what is left. It leaves the file open.
func (w *sparseWriter) Close() error {
	defer writeBuffers.Put(w.buffer)
	return w.buffer.Flush()
}
