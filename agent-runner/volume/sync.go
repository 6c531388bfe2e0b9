// Package volume is what the Pods on one workspace need of its file system: that writes are on disk,
// and that one run's programs have ended before the next run's start.
package volume

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Sync returns once all that was written to the volume of a path is on disk. Which files a program
// has written is not known, so nothing less will do after one has run.
func Sync(path string) error {
	file, err := os.Open(path)
	if err == nil {
		err = errors.Join(unix.Syncfs(int(file.Fd())), file.Close())
	}
	if err != nil {
		return fmt.Errorf("the files in %s could not be written to disk: %w", path, err)
	}
	return nil
}

// StartSync has the kernel begin to write a part of a file to disk, so that a later Sync has less to wait for.
func StartSync(file *os.File, offset, length int64) {
	_ = unix.SyncFileRange(int(file.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE) // Sync reports any failure.
}
