package tools

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"belay.dev/belay/agent-runner/volume"
	"belay.dev/belay/internal/protocol"
)

// maxTries is how often a call starts over because a program has changed the file under it.
const maxTries = 5

// lateWriterWait is how long a call waits for programs to close the file that it has replaced.
const lateWriterWait = 2 * time.Second

var errChanged = errors.New("another process keeps changing it; try again later")

// update replaces a file with what change makes of it, and returns once that is on disk. No other
// task's update comes between the reading and the writing.
func (f files) update(ctx context.Context, name string, change func(*original) (string, error)) error {
	for range maxTries {
		err := f.updateOnce(ctx, name, change)
		if !errors.Is(err, errChanged) {
			return err
		}
	}
	return errChanged
}

func (f files) updateOnce(ctx context.Context, name string, change func(*original) (string, error)) error {
	old, err := f.loadLocked(ctx, name)
	if err != nil {
		return err
	}
	defer old.close()
	content, err := change(old)
	if err != nil {
		return err
	}
	dir := filepath.Dir(name)
	_, err = f.Stat(dir)
	newFolders := errors.Is(err, fs.ErrNotExist)
	if err := f.MkdirAll(dir, 0o777); err != nil {
		return err
	}

	tempName := filepath.Join(dir, protocol.NewDraftName())
	temp, err := f.OpenFile(tempName, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer func() {
		_ = temp.Close()
		_ = f.Remove(tempName)
	}()
	// The next task must not replace the new file while lines are still being carried over to it.
	lock(temp)
	// This comes before the mode is set, since a read-only file takes no attribute.
	f.memory.sign(temp, content)
	if err := fill(temp, content, old); err != nil {
		return err
	}
	if err := f.putInPlace(temp, tempName, name, old); err != nil {
		return err
	}
	if newFolders {
		return volume.Sync(f.real)
	}
	if err := f.syncFolder(dir); err != nil {
		return err
	}
	return carryOverLateLines(ctx, temp, old)
}

// carryOverLateLines keeps what is appended by a program that had the old file open at the moment of the rename.
// Such a program may not have written yet, so this waits a little for it to close the file.
func carryOverLateLines(ctx context.Context, temp *os.File, old *original) error {
	if !old.loaded {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lateWriterWait)
	defer cancel()
	for old.openElsewhere() && ctx.Err() == nil {
		time.Sleep(lockEvery)
	}
	appended, err := copyAppended(temp, old)
	if err != nil || appended == 0 {
		return err
	}
	return temp.Sync()
}

// fill writes the new file, with the mode of the old one.
func fill(temp *os.File, content string, old *original) error {
	if old.exists() {
		if err := temp.Chmod(old.info.Mode()); err != nil {
			return err
		}
	}
	if _, err := temp.WriteString(content); err != nil {
		return err
	}
	return temp.Sync()
}

// putInPlace gives the new file its name, unless what had that name has changed since it was read.
func (f files) putInPlace(temp *os.File, tempName, name string, old *original) error {
	if !old.exists() {
		return f.create(tempName, name)
	}
	if !f.unchanged(name, old) {
		return errChanged
	}
	appended, err := copyAppended(temp, old)
	if err == nil {
		err = f.Rename(tempName, name)
	}
	if err == nil && appended > 0 {
		err = temp.Sync()
	}
	return err
}

// create makes a link, which unlike a rename fails if another task has made the file meanwhile.
func (f files) create(tempName, name string) error {
	err := f.Link(tempName, name)
	if err == nil {
		return f.Remove(tempName)
	}
	_, err = f.Stat(name)
	if err == nil {
		return errChanged
	}
	// The volume has no hard links, or the name is that of a symbolic link to nothing.
	return f.Rename(tempName, name)
}

// copyAppended carries over what has been appended to the old file since it was read.
func copyAppended(temp *os.File, old *original) (int64, error) {
	if !old.loaded {
		return 0, nil
	}
	return io.Copy(temp, io.LimitReader(old.file, maxLoaded))
}

func (f files) syncFolder(name string) error {
	dir, err := f.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
