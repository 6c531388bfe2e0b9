package checkpoint

import (
	"bytes"
	"os"
)

// sparseWriter writes chunks into a new file, and leaves a hole for each that has only zeros. Without that, a sparse
// file such as a disk image could need more room than the volume that it came from has.
type sparseWriter struct {
	file *os.File
	// offset is where the next chunk goes, and size is that of the whole file.
	offset, size int64
}

func (w *sparseWriter) Write(chunk []byte) (int, error) {
	start := w.offset
	w.offset += int64(len(chunk))
	// The last chunk is always written, since that gives the file its size.
	if w.offset < w.size && len(bytes.TrimLeft(chunk, "\x00")) == 0 {
		return len(chunk), nil
	}
	return w.file.WriteAt(chunk, start)
}
