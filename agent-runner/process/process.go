// Package process starts a task's programs, and makes sure that they end with it.
package process

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// markVar is inherited by all that a command starts, which finds those that left its session.
	markVar = "BELAY_PROCESS"
	// pipeGrace is how long output is still taken from what a command has left running.
	pipeGrace = 100 * time.Millisecond
)

// Group is the processes of one task.
type Group struct {
	dir  string
	env  []string
	mark string

	// The fields below are guarded by children.
	started int
	closed  bool
	// sessions are those of the group's commands that may still have members.
	sessions []int
}

// NewGroup returns a group whose programs run in dir, with env less Belay's own variables.
func NewGroup(dir string, env []string) *Group {
	env = slices.DeleteFunc(slices.Clone(env), func(v string) bool { return strings.HasPrefix(v, "BELAY_") })
	return &Group{dir: dir, env: append(env, "PWD="+dir), mark: markVar + "=" + rand.Text() + "."}
}

// Dir returns the folder that the group's programs run in.
func (g *Group) Dir() string { return g.dir }

// Getenv returns a variable of the group's environment.
func (g *Group) Getenv(name string) string { return Getenv(g.env, name) }

// Getenv returns a variable of an environment.
func Getenv(env []string, name string) string {
	for _, v := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(v, name+"="); ok {
			return value
		}
	}
	return ""
}

// Used reports whether the group has started anything.
func (g *Group) Used() bool {
	children.Lock()
	defer children.Unlock()
	return g.started > 0
}

// Close stops all that the group has started, with SIGTERM and after a grace period with SIGKILL.
// It returns once all of that is dead.
func (g *Group) Close() {
	children.Lock()
	started := children.groups[g]
	g.closed = true
	delete(children.groups, g)
	own := family{mark: g.mark, sessions: slices.Clone(g.sessions), strays: true}
	children.Unlock()
	if started {
		own.stop()
	}
}

// Command is a program to start.
type Command struct {
	Args []string
	// Env is added to the group's environment.
	Env []string
	// Stdin is empty if nil.
	Stdin *os.File
	// Stdout takes standard error too, in order, if Stderr is nil.
	Stdout, Stderr io.Writer
}

// Shell returns the arguments that run a script: in bash, or in sh where there is none.
func Shell(script string) []string {
	shell, err := exec.LookPath("bash")
	if err != nil {
		shell = "/bin/sh"
	}
	return []string{shell, "-c", "--", script}
}

// Process is a started Command.
type Process struct {
	family family
	done   chan struct{}
	code   int
}

// Start starts a command in a session of its own, so with no terminal.
func (g *Group) Start(c Command) (*Process, error) {
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Dir, cmd.SysProcAttr = g.dir, &syscall.SysProcAttr{Setsid: true}
	if c.Stdin != nil {
		cmd.Stdin = c.Stdin
	}
	var pipes []*pipe
	for _, to := range []io.Writer{c.Stdout, c.Stderr} {
		if to == nil {
			continue
		}
		p, end, err := newPipe(to)
		if err != nil {
			return nil, err
		}
		defer func() { _ = end.Close() }()
		pipes = append(pipes, p)
		if cmd.Stdout == nil {
			cmd.Stdout = end
		}
		cmd.Stderr = end
	}

	children.Lock()
	defer children.Unlock()
	if g.closed {
		return nil, errors.New("the task has ended")
	}
	if err := becomeSubreaper(); err != nil {
		return nil, err
	}
	g.started++
	mark := fmt.Sprintf("%s%d.", g.mark, g.started)
	cmd.Env = slices.Concat(g.env, c.Env, []string{mark})
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	pid := cmd.Process.Pid
	children.groups[g], children.waited[pid] = true, true
	g.sessions = append(g.sessions, pid)
	p := &Process{family: family{mark: mark, sessions: []int{pid}}, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		_ = cmd.Wait()
		p.code = exitCode(cmd.ProcessState)
		g.forget(pid)
		for _, pipe := range pipes {
			_ = pipe.from.SetReadDeadline(time.Now().Add(pipeGrace))
		}
		for _, pipe := range pipes {
			<-pipe.copied
		}
	}()
	return p, nil
}

// forget drops a pid that has been waited for, since its number may come again.
func (g *Group) forget(pid int) {
	children.Lock()
	defer children.Unlock()
	delete(children.waited, pid)
	if syscall.Kill(-pid, 0) != nil {
		g.sessions = slices.DeleteFunc(g.sessions, func(session int) bool { return session == pid })
	}
}

// Run starts a command and waits for it. A deadline stops that command, and a cancel closes the group.
func (g *Group) Run(ctx context.Context, c Command) (code int, err error) {
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	p, err := g.Start(c)
	if err != nil {
		return 0, err
	}
	return p.wait(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			g.Close()
		} else {
			p.family.stop()
		}
	})
}

// Wait returns the exit code, as a shell gives it, once the output has been written. What the
// command has left running goes on until the group is closed. If ctx ends first, the command is
// stopped with all that it started.
func (p *Process) Wait(ctx context.Context) (code int, err error) {
	return p.wait(ctx, p.family.stop)
}

func (p *Process) wait(ctx context.Context, stop func()) (code int, err error) {
	select {
	case <-p.done:
		return p.code, nil
	case <-ctx.Done():
	}
	stop()
	<-p.done
	return p.code, context.Cause(ctx)
}

func exitCode(state *os.ProcessState) int {
	if state == nil {
		return -1
	}
	status := state.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}

// pipe copies a command's output until its end or its read deadline.
type pipe struct {
	from   *os.File
	copied chan struct{}
}

func newPipe(to io.Writer) (*pipe, *os.File, error) {
	from, end, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	p := &pipe{from: from, copied: make(chan struct{})}
	go func() {
		defer func() { _ = from.Close() }()
		_, err := io.Copy(to, from)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			// A busy runner may not have read all that the command wrote before it exited.
			_ = from.SetReadDeadline(time.Time{})
			_, _ = io.CopyN(to, from, buffered(from))
		}
		close(p.copied)
		// What was left running would die of SIGPIPE if nobody read on.
		_ = from.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, from)
	}()
	return p, end, nil
}

func buffered(pipe *os.File) int64 {
	var n int
	raw, err := pipe.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	return int64(n)
}

// children is what this program knows of its own. Holding it keeps new ones from starting.
var children = struct {
	sync.Mutex
	// waited are the pids that os/exec waits for.
	waited map[int]bool
	// groups have started something and are not closed.
	groups  map[*Group]bool
	adopted bool
}{waited: map[int]bool{}, groups: map[*Group]bool{}}
