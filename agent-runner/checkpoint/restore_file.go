package checkpoint

import (
	"context"
	"errors"
	"os"
	"slices"

	"belay.dev/belay/agent-runner/volume"
	"belay.dev/belay/internal/snapshot"
)

// chunksAtOnce is the part of a large file that one worker writes at a time.
const chunksAtOnce = 32

// filePart is some chunks that follow each other, from an offset in their file.
type filePart struct {
	chunks []snapshot.Chunk
	offset int64
}

// makeFile writes a new file. The workers that are free take its parts one after another.
func (r *restoring) makeFile(ctx context.Context, e snapshot.Entry, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.FileMode().Perm())
	if err != nil {
		return err
	}
	parts, size := partsOf(e)
	isLarge := len(parts) > 1
	work := r.workers.Group(ctx)
	for len(parts) > 0 && !work.Failed() {
		work.Do(isLarge, func(ctx context.Context) error {
			for part := range parts {
				if err := r.writePart(ctx, file, size, part); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return errors.Join(work.Wait(), file.Close())
}

// partsOf returns a closed channel with a file's parts, and the file's size.
func partsOf(file snapshot.Entry) (parts chan filePart, size int64) {
	parts = make(chan filePart, len(file.Chunks)/chunksAtOnce+1)
	defer close(parts)
	for chunks := range slices.Chunk(file.Chunks, chunksAtOnce) {
		parts <- filePart{chunks: chunks, offset: size}
		size += snapshot.Entry{Chunks: chunks}.Size()
	}
	return parts, size
}

func (r *restoring) writePart(ctx context.Context, file *os.File, size int64, part filePart) error {
	to := newSparseWriter(file, part.offset, size)
	err := r.fetch(ctx, part.chunks, file.Name(), to)
	err = errors.Join(err, to.Close())
	if len(part.chunks) == chunksAtOnce {
		volume.StartSync(file, part.offset, to.offset-part.offset)
	}
	return err
}
