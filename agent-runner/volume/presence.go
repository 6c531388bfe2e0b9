package volume

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"log/slog"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"belay.dev/belay/internal/protocol"
)

const (
	// maxWait outlasts the grace period of a runner that works. One that is frozen never leaves.
	maxWait   = protocol.StopGrace + 5*time.Second
	pollEvery = 20 * time.Millisecond
	// stoppingByte is locked by every run that has been told to stop.
	stoppingByte = 0
)

// Presence shows other Pods that a run may have programs running in the workspace.
//
// The controller hands a task to the next runner as soon as it has taken it from the last, whose
// programs then still have their grace period. Without a wait, a command that frees a lock on SIGTERM
// would meet its own lock in its next run.
//
// A presence is a shared lock on one byte of the workspace's folder, chosen by the task's name. So it
// adds no file to the workspace, and the kernel ends it when its Pod is killed. Where the file system
// does not share such locks between Pods, nobody waits.
type Presence struct {
	dir *os.File
}

// Enter waits until no run is stopping in dir, and none is there under name or under any of the names
// in after. It then enters under name. It gives up waiting when ctx ends, or after a grace period.
func Enter(ctx context.Context, dir, name string, after ...string) (*Presence, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	p := &Presence{dir: file}
	awaited := []int64{stoppingByte, byteOf(name)}
	for _, other := range after {
		awaited = append(awaited, byteOf(other))
	}
	p.awaitUnlocked(ctx, awaited)
	p.lock(byteOf(name))
	return p, nil
}

// MarkStopping makes every run that is about to start wait until this one has left.
func (p *Presence) MarkStopping() { p.lock(stoppingByte) }

// Leave is called once the run's programs have ended.
func (p *Presence) Leave() { _ = p.dir.Close() }

func (p *Presence) awaitUnlocked(ctx context.Context, offsets []int64) {
	giveUp := time.After(maxWait)
	for slices.ContainsFunc(offsets, p.lockedByOther) {
		select {
		case <-ctx.Done():
			return
		case <-giveUp:
			slog.Warn("starting although an earlier run has not left the workspace", "waited", maxWait)
			return
		case <-time.After(pollEvery):
		}
	}
}

func (p *Presence) lock(offset int64) {
	p.fcntl(unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: offset, Len: 1})
}

// lockedByOther asks whether an exclusive lock could be had, which a folder allows to ask but not to take.
func (p *Presence) lockedByOther(offset int64) bool {
	lock := &unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	p.fcntl(unix.F_OFD_GETLK, lock)
	return lock.Type == unix.F_RDLCK
}

// fcntl does nothing after Leave, or on a file system without locks.
func (p *Presence) fcntl(command int, lock *unix.Flock_t) {
	raw, err := p.dir.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.FcntlFlock(fd, command, lock) })
	}
}

func byteOf(name string) int64 {
	sum := sha256.Sum256([]byte(name))
	return 1 + int64(binary.BigEndian.Uint64(sum[:])>>2)
}
