package process

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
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

func (f family) kill() {
	if !f.await(syscall.SIGKILL, killPatience) {
		slog.Warn("a killed process has not exited; it may be stuck on a volume")
	}
}

// await sends a signal again and again, since members may be forking, and reports whether all died.
func (f family) await(sig syscall.Signal, patience time.Duration) bool {
	deadline := time.Now().Add(patience)
	for wait := time.Millisecond; f.signal(sig) > 0; wait = min(2*wait, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(wait)
	}
	return true
}

// signal returns how many members were alive.
func (f family) signal(sig syscall.Signal) (alive int) {
	table := byParent()
	children.Lock()
	all := f.strays && children.adopted && len(children.groups) == 0
	children.Unlock()
	var walk func(parent int, member bool)
	walk = func(parent int, member bool) {
		below := table[parent]
		delete(table, parent)
		for _, p := range below {
			member := member || slices.Contains(f.sessions, p.session) || p.carries(f.mark)
			if member && !p.dead {
				_ = syscall.Kill(p.pid, sig)
				alive++
			}
			walk(p.pid, member)
		}
	}
	walk(os.Getpid(), all)
	return alive
}

type stat struct {
	pid, session int
	dead         bool
}

func (s stat) carries(mark string) bool {
	env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", s.pid))
	return bytes.Contains(env, []byte(mark))
}

// byParent reads the process table. See proc_pid_stat(5).
func byParent() map[int][]stat {
	const state, parent, session, threads = 0, 1, 3, 17
	table := map[int][]stat{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		line, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		fields := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:])
		if len(fields) <= threads {
			continue
		}
		number := func(field int) int { n, _ := strconv.Atoi(string(fields[field])); return n }
		// A process whose first thread has exited shows as a zombie while its other threads run.
		dead := fields[state][0] == 'Z' && number(threads) <= 1
		table[number(parent)] = append(table[number(parent)], stat{pid, number(session), dead})
	}
	return table
}
