package process

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v7"
	"golang.org/x/sys/unix"

	"belay.dev/belay/internal/protocol"
)

// killPatience bounds the wait for a killed process that is stuck in the kernel.
const killPatience = 5 * time.Second

// becomeSubreaper keeps orphans among this program's descendants, the only processes it signals.
var becomeSubreaper = sync.OnceValue(func() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) })

// Adopt declares that this program starts processes through this package alone. Orphans are then
// reaped, as PID 1 must, and those that cannot be traced to a group are killed with the last group.
func Adopt() {
	children.Lock()
	defer children.Unlock()
	children.adopted = true
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	go func() {
		for range exits {
			// Waiting a little makes one look at /proc serve many short commands.
			time.Sleep(20 * time.Millisecond)
			reap()
		}
	}()
}

func reap() {
	own := byParent()[os.Getpid()]
	children.Lock()
	defer children.Unlock()
	for _, p := range own {
		if p.dead && !children.waited[p.pid] {
			_, _ = syscall.Wait4(p.pid, nil, syscall.WNOHANG, nil)
		}
	}
}

// family is the descendants of this program that carry a mark, are in one of some sessions, or
// descend from such a process.
type family struct {
	mark     string
	sessions []int
	// strays adds all other descendants, if no group is left that they could belong to.
	strays bool
}

// stop sends SIGTERM, and SIGKILL to what is left after the grace period. It returns once all are dead.
func (f family) stop() {
	members := f.members()
	if len(members) == 0 {
		return
	}
	terminate(members)
	// The signal 0 only checks. What a member starts in order to clean up must not get SIGTERM.
	if f.signalUntilDead(0, protocol.StopGrace) {
		return
	}
	if !f.signalUntilDead(syscall.SIGKILL, killPatience) {
		slog.Warn("a killed process has not exited; it may be stuck on a volume")
	}
}

// terminate sends each process SIGTERM once. It signals whole process groups, since the kernel then
// includes a child that is being forked at that moment.
func terminate(processes []stat) {
	targets := map[int]bool{}
	for _, p := range processes {
		if p.processGroup > 1 && p.processGroup != syscall.Getpgrp() {
			targets[-p.processGroup] = true
		} else {
			targets[p.pid] = true
		}
	}
	for target := range targets {
		_ = syscall.Kill(target, syscall.SIGTERM)
		// A process that is stopped handles no signal.
		_ = syscall.Kill(target, syscall.SIGCONT)
	}
}

// signalUntilDead sends a signal again and again, since members may be forking, and reports whether
// all died in time.
func (f family) signalUntilDead(signal syscall.Signal, patience time.Duration) bool {
	signalAll := func() (dead bool, err error) {
		members := f.members()
		// One look can miss a child whose parent forked it and exited while /proc was being read.
		if len(members) == 0 && len(f.members()) == 0 {
			return true, nil
		}
		for _, p := range members {
			_ = syscall.Kill(p.pid, signal)
		}
		return false, errors.New("some are alive")
	}
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = time.Millisecond, 50*time.Millisecond
	dead, _ := backoff.Retry(context.Background(), signalAll,
		backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(patience))
	return dead
}

// members returns those that are alive.
func (f family) members() (alive []stat) {
	table := byParent()
	children.Lock()
	all := f.strays && children.adopted && len(children.groups) == 0
	children.Unlock()
	var walk func(parent int, parentIsMember bool)
	walk = func(parent int, parentIsMember bool) {
		below := table[parent]
		delete(table, parent)
		for _, p := range below {
			isMember := parentIsMember || slices.Contains(f.sessions, p.session) || p.hasInEnvironment(f.mark)
			if isMember && !p.dead {
				alive = append(alive, p)
			}
			walk(p.pid, isMember)
		}
	}
	walk(os.Getpid(), all)
	return alive
}
