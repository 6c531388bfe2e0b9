package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
)

// Point is a moment at which a process can crash: before or after the Nth write of a kind.
type Point struct {
	Write string
	N     int
	After bool
}

// Tripwire counts the writes that land, and crashes once at each Point that it chooses.
type Tripwire struct {
	chosen func(Point) bool

	mu      sync.Mutex
	landed  map[string]int
	crashed map[Point]bool
}

// NewTripwire returns a Tripwire.
func NewTripwire(chosen func(Point) bool) *Tripwire {
	return &Tripwire{chosen: chosen, landed: map[string]int{}, crashed: map[Point]bool{}}
}

// Trips is called before a write, and again after it has landed. It reports whether to crash there.
func (t *Tripwire) Trips(write string, after bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	point := Point{write, t.landed[write] + 1, after}
	if after {
		t.landed[write]++
	}
	if t.crashed[point] || !t.chosen(point) {
		return false
	}
	t.crashed[point] = true
	return true
}

// Crashes returns the Points at which it has crashed.
func (t *Tripwire) Crashes() []Point {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.crashed))
}

var errCrashed = errors.New("the process has crashed")

// Transport is a function as an http.RoundTripper.
type Transport func(*http.Request) (*http.Response, error)

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(r *http.Request) (*http.Response, error) { return t(r) }

// Write sends a request that is a write, and calls crash instead of it or instead of its reply.
func (t *Tripwire) Write(write string, next http.RoundTripper, r *http.Request, crash func()) (*http.Response, error) {
	if !t.Trips(write, false) {
		response, err := whole(next, r)
		if err != nil || response.StatusCode >= http.StatusMultipleChoices || !t.Trips(write, true) {
			return response, err
		}
	}
	crash()
	return nil, errCrashed
}

// whole returns a response once all of it has come.
func whole(next http.RoundTripper, r *http.Request) (*http.Response, error) {
	response, err := next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	copied := *response
	copied.Body = io.NopCloser(bytes.NewReader(body))
	return &copied, nil
}

// Crashing is a manager of one Space's own, which crashes wherever a Tripwire says, and starts again
// from the files of its journal as they were at that instant.
type Crashing struct {
	local *Local
	space *Space
	wire  *Tripwire
	dir   string
	// cutsCalls is set by CutCalls.
	cutsCalls atomic.Bool

	mu      sync.Mutex
	life    *life
	crashes []Span
}

// life is one run of the manager. Once it has crashed, nothing that it does is seen outside.
type life struct {
	context.Context
	crash   func()
	journal *journal.Journal
	// address is the gateway's, and hooks that of the webhooks.
	address, hooks string
	// copied is set once the next life has its copy of the journal, and succeeded closed once it runs.
	copied    atomic.Bool
	succeeded chan struct{}
}

// commitHooks has, for a journal's file, what to call as SQLite commits changes to the named tables.
var commitHooks sync.Map

func init() {
	sqlite.RegisterConnectionHook(func(conn sqlite.ExecQuerierContext, dsn string) error {
		file, _, _ := strings.Cut(dsn, "?")
		if hook, ok := commitHooks.Load(filepath.Dir(file)); ok {
			tables := map[string]bool{}
			hooks := conn.(sqlite.HookRegisterer)
			hooks.RegisterPreUpdateHook(func(row sqlite.SQLitePreUpdateData) {
				heartbeat := row.TableName == "runners" && row.Op == sqlite3.SQLITE_UPDATE
				// Recording a call drops the note that it was sent, and is named by its other tables.
				recordedCall := row.TableName == "sent_calls" && row.Op == sqlite3.SQLITE_DELETE
				if !heartbeat && !recordedCall {
					tables[row.TableName] = true
				}
			})
			hooks.RegisterRollbackHook(func() { clear(tables) })
			hooks.RegisterCommitHook(func() int32 {
				defer clear(tables)
				return hook.(func([]string) int32)(slices.Sorted(maps.Keys(tables)))
			})
		}
		return nil
	})
}

// StartCrashing serves the Space until the spec ends. The Local's own manager must be stopped.
func (l *Local) StartCrashing(s *Space, wire *Tripwire) *Crashing {
	c := &Crashing{local: l, space: s, wire: wire, dir: GinkgoT().TempDir()}
	l.Kubelet.SetHook(s.Name, func(_ *corev1.Pod, gateway *protocol.Client, _ func()) bool {
		// The Pod that clones has no use for the gateway.
		if gateway != nil {
			gateway.Transport = c.service(gateway.Transport, func(l *life) string { return l.address })
		}
		return true
	})
	ctx, cancel := context.WithCancel(context.Background())
	var all sync.WaitGroup
	DeferCleanup(func() {
		cancel()
		all.Wait()
	})
	c.live(ctx, &all, 0)
	return c
}

// CutCalls has each crash break off the manager's model calls. Without that the next manager starts only when they have
// ended, which a call never does if the test holds it until a manager has done something.
func (c *Crashing) CutCalls() { c.cutsCalls.Store(true) }

// awaitStop returns the error with which a crashed manager has stopped.
func (c *Crashing) awaitStop(stopped <-chan error) error {
	for {
		select {
		case err := <-stopped:
			return err
		case <-time.After(time.Second / 10):
			if c.cutsCalls.Load() {
				c.space.Model.HangUp()
			}
		}
	}
}

// Now returns the running manager's journal, and the crashes so far.
func (c *Crashing) Now() (*journal.Journal, []Span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.life.journal, slices.Clone(c.crashes)
}

// Hooks leads a delivery to the manager that runs now.
func (c *Crashing) Hooks() Transport {
	return c.service(&http.Transport{DisableKeepAlives: true}, func(l *life) string { return l.hooks })
}

// service leads a request to an address of the manager that runs now.
func (c *Crashing) service(next http.RoundTripper, address func(*life) string) Transport {
	return func(r *http.Request) (*http.Response, error) {
		c.mu.Lock()
		life := c.life
		c.mu.Unlock()
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		r = r.Clone(ctx)
		r.URL.Host = address(life)
		if response, err := whole(next, r); life.Err() == nil {
			return response, err
		}
		<-life.succeeded
		return nil, errCrashed
	}
}

func (c *Crashing) live(ctx context.Context, all *sync.WaitGroup, number int) {
	folder := func(number int) string { return filepath.Join(c.dir, fmt.Sprint(number)) }
	Expect(os.MkdirAll(folder(number), 0o700)).To(Succeed())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	hooks, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	l := &life{address: listener.Addr().String(), hooks: hooks.Addr().String(), succeeded: make(chan struct{})}
	l.Context, l.crash = context.WithCancel(ctx)
	commitHooks.Store(folder(number), func(tables []string) int32 { return c.commit(l, tables) })
	l.journal, err = journal.OpenSQLite(context.WithoutCancel(ctx), folder(number))
	Expect(err).NotTo(HaveOccurred())
	c.mu.Lock()
	c.life = l
	c.mu.Unlock()

	config := rest.CopyConfig(c.local.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return c.api(l, next) })
	stopped := make(chan error, 1)
	go func() {
		stopped <- manager.Run(l, manager.Options{Config: config, Journal: l.journal, Namespace: "belay-system", Namespaces: []string{c.space.Name},
			RunnerImage: "localhost/belay-runner:dev", Gateway: listener, GatewayURL: "https://127.0.0.1", MetricsAddress: "0", ProbeAddress: "0",
			Clock: clock.RealClock{}, NotifyAllowed: Loopback, Hooks: hooks})
	}()
	all.Go(func() {
		defer GinkgoRecover()
		defer close(l.succeeded)
		<-l.Done()
		from := time.Now()
		_ = l.journal.Published(context.WithoutCancel(ctx), nil) // to wait out the commit that is under way
		Expect(os.CopyFS(folder(number+1), os.DirFS(folder(number)))).To(Succeed())
		l.copied.Store(true)
		// A call that it had begun may reach the model until it has stopped.
		if err := c.awaitStop(stopped); err != nil {
			GinkgoWriter.Println("a crashed manager ended with:", err)
		}
		_ = listener.Close()
		_ = hooks.Close()
		Expect(l.journal.Close()).To(Succeed())
		if ctx.Err() == nil {
			Expect(os.RemoveAll(folder(number))).To(Succeed()) // each journal holds a reserve on the disk
		}
		c.mu.Lock()
		c.crashes = append(c.crashes, Span{from, time.Now()})
		c.mu.Unlock()
		if ctx.Err() == nil {
			c.live(ctx, all, number+1)
		}
	})
}

// commit returns 1 to undo a transaction.
func (c *Crashing) commit(l *life, tables []string) int32 {
	write := "journal " + strings.Join(tables, ",")
	switch {
	case l.copied.Load(): // nobody reads these files again, and the model proxy would not stop trying
	case l.journal == nil: // it is being opened
	case l.Err() != nil:
		return 1
	case len(tables) == 0:
	case c.wire.Trips(write, false):
		l.crash()
		return 1
	case c.wire.Trips(write, true):
		l.crash()
	}
	return 0
}

func (c *Crashing) api(l *life, next http.RoundTripper) Transport {
	return func(r *http.Request) (*http.Response, error) {
		// Reading goes on after a crash, since controller-runtime never stops while a cache cannot be filled.
		if r.Method == http.MethodGet {
			return next.RoundTrip(r)
		}
		if l.Err() != nil {
			return nil, errCrashed
		}
		_, path, namespaced := strings.Cut(r.URL.Path, "/namespaces/"+c.space.Name+"/")
		if !namespaced {
			return next.RoundTrip(r)
		}
		resource, _, _ := strings.Cut(path, "/")
		return c.wire.Write(r.Method+" "+resource, next, r, l.crash)
	}
}
