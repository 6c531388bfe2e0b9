// Package looptest has a gateway that lives in memory, for tests of the loop.
package looptest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"belay.dev/belay/internal/protocol"
)

// Assignment returns a task for an agent with the default numbers, but for a short backoff.
func Assignment(api string) protocol.Assignment {
	return protocol.Assignment{RunID: "run-1", Task: "write", Round: 1, Description: "Write the report.",
		Models: []protocol.Model{{Name: "default", API: api, ID: "model-1"}},
		Agent: protocol.Agent{Instructions: "You write.", MaxTurns: 200, Recovery: protocol.Recovery{
			OutputTokens: 8000, EscalatedOutputTokens: 64000, Continuations: 3, Tries: 10, Backoff: time.Microsecond}}}
}

// Gateway serves one run. Its fields are for a test to set and read while no loop runs, or from its hooks.
type Gateway struct {
	// Upstream is the root URL of the provider of every model.
	Upstream string
	// NoKeepAlive is for a provider that closes connections without notice.
	NoKeepAlive bool
	// Inherited are the entries of the run that this one goes on from.
	Inherited []protocol.Entry
	// Answer replies to a request. With nil for a reply, the lease is taken away.
	Answer func(protocol.Request) *protocol.Reply
	// Job says how a job that was started stands.
	Job func(id string, query protocol.JobQuery) protocol.Job
	// Intercept is called before and after each operation. A status other than zero replaces its
	// response with the gateway's own error, and 410 also ends the lease.
	Intercept func(operation string, after bool) (status int)

	Entries  []protocol.Entry
	Requests []protocol.Request
	Started  []protocol.StartJob
	End      protocol.Request
	// Packs are the store's.
	Packs [][]byte
	// Appends counts the writes to the journal, and Bytes their size.
	Appends, Bytes int
	// Violations are the breaches of the protocol.
	Violations []string

	mu      sync.Mutex
	lease   int
	replies map[string]protocol.Reply
	calls   map[string]*call
}

type call struct {
	mu      sync.Mutex
	request [sha256.Size]byte
	reply   []byte
}

// Session returns a new lease, which ends the one before.
func (g *Gateway) Session() protocol.Session {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lease++
	if g.calls == nil {
		g.calls, g.replies = map[string]*call{}, map[string]protocol.Reply{}
	}
	token := func() (string, error) { return "token", nil }
	client := &protocol.Client{URL: "https://gateway.invalid", Transport: g, Token: token}
	return protocol.Session{Lease: fmt.Sprint(g.lease), Client: client}
}

// Reasons returns those of the recovery entries, in order.
func (g *Gateway) Reasons() (reasons []string) {
	for _, entry := range g.Entries {
		if entry.Kind == protocol.EntryRecovery {
			reasons = append(reasons, entry.Reason)
		}
	}
	return reasons
}

// RoundTrip implements http.RoundTripper.
func (g *Gateway) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(req.Body)
	err = cmp.Or(err, req.Context().Err())
	if err != nil {
		return nil, err
	}
	lease, operation, _ := strings.Cut(strings.TrimPrefix(req.URL.Path, "/v1/leases/"), "/")
	g.mu.Lock()
	defer g.mu.Unlock()
	intercept := func(after bool) int {
		if lease != fmt.Sprint(g.lease) {
			return http.StatusGone
		}
		if g.Intercept == nil {
			return 0
		}
		return g.Intercept(operation, after)
	}
	w := httptest.NewRecorder()
	status := intercept(false)
	if status == 0 {
		status, err = g.serve(w, req, operation, body)
		if err != nil {
			return nil, err
		}
		status = cmp.Or(status, intercept(true))
	}
	if status == http.StatusGone && lease == fmt.Sprint(g.lease) {
		g.lease++
	}
	if status != 0 {
		w = httptest.NewRecorder()
		w.Header().Set(protocol.HeaderError, "true")
		http.Error(w, "the gateway says: "+http.StatusText(status), status)
	}
	return w.Result(), nil
}

func handle[In, Out any](w http.ResponseWriter, body []byte, handler func(In) (Out, int)) (int, error) {
	var in In
	if err := json.Unmarshal(body, &in); err != nil {
		return 0, err
	}
	out, status := handler(in)
	return status, json.NewEncoder(w).Encode(out)
}

func (g *Gateway) serve(w http.ResponseWriter, req *http.Request, operation string, body []byte) (int, error) {
	path, isForStore := strings.CutPrefix(operation, "attachments/")
	if isForStore {
		return g.serveStore(w, req, path, body)
	}
	switch operation {
	case "load":
		return handle(w, body, g.load)
	case "entries":
		g.Appends, g.Bytes = g.Appends+1, g.Bytes+len(body)
		return handle(w, body, g.append)
	case "requests":
		return handle(w, body, g.ask)
	case "jobs/start":
		return handle(w, body, g.startJob)
	case "jobs/query":
		return handle(w, body, g.jobs)
	default:
		_, path, _ := strings.Cut(strings.TrimPrefix(operation, "models/"), "/")
		return 0, g.proxy(w, req, path, body)
	}
}

func (g *Gateway) load(struct{}) (protocol.History, int) {
	history := protocol.History{Entries: g.Entries}
	if len(g.Entries) == 0 && g.Inherited != nil {
		history = protocol.History{Entries: g.Inherited, Inherited: true}
	}
	for i, entry := range slices.Backward(history.Entries) {
		if entry.Kind == protocol.EntrySnapshot {
			history.Entries = history.Entries[i:]
			break
		}
	}
	return history, 0
}

func (g *Gateway) append(entries []protocol.Entry) (struct{}, int) {
	for _, entry := range entries {
		n := len(g.Entries)
		switch {
		case entry.Seq != int64(n+1):
			g.violate("entry %d came after entry %d", entry.Seq, n)
		case n > 0 && entry.Turn < g.Entries[n-1].Turn:
			g.violate("the turn went down at entry %d", entry.Seq)
		case n == 0 && g.Inherited != nil && entry.Kind != protocol.EntrySnapshot:
			g.violate("an inherited run began with %s", entry.Kind)
		}
		g.Entries = append(g.Entries, entry)
	}
	return struct{}{}, 0
}

func (g *Gateway) ask(request protocol.Request) (protocol.Reply, int) {
	if request.Key == protocol.KeyEnd {
		g.End = cmp.Or(g.End, request)
		return protocol.Reply{}, 0
	}
	if _, ok := g.replies[request.Key]; !ok {
		reply := g.Answer(request)
		if reply == nil {
			return protocol.Reply{}, http.StatusGone
		}
		g.replies[request.Key], g.Requests = *reply, append(g.Requests, request)
	}
	return g.replies[request.Key], 0
}

func (g *Gateway) started(id string) bool {
	return slices.ContainsFunc(g.Started, func(job protocol.StartJob) bool { return job.ID == id })
}

func (g *Gateway) startJob(job protocol.StartJob) (struct{}, int) {
	if !g.started(job.ID) {
		g.Started = append(g.Started, job)
	}
	return struct{}{}, 0
}

func (g *Gateway) jobs(query protocol.JobQuery) (jobs []protocol.Job, status int) {
	for _, id := range query.IDs {
		job := protocol.Job{Phase: "Cancelled", Ended: true}
		if g.started(id) {
			job = g.Job(id, query)
		}
		job.ID = id
		jobs = append(jobs, job)
	}
	return jobs, 0
}

var wholeStream = regexp.MustCompile(`message_stop|response\.(completed|incomplete)|\[DONE\]`)

// proxy replays a recorded call, or makes it and reads it to its end whether or not the caller stays.
func (g *Gateway) proxy(w http.ResponseWriter, req *http.Request, path string, body []byte) error {
	name := req.Header.Get(protocol.HeaderCall)
	sum := sha256.Sum256(body)
	c := cmp.Or(g.calls[name], &call{request: sum})
	g.calls[name] = c
	if c.request != sum {
		g.violate("call %s was made with another body the second time: %s", name, body)
	}
	g.mu.Unlock()
	defer g.mu.Lock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reply != nil {
		_, err := w.Write(c.reply)
		return err
	}
	out, err := http.NewRequest(http.MethodPost, g.Upstream+"/"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	out.Header, out.Close = req.Header, g.NoKeepAlive
	resp, err := direct.RoundTrip(out)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return nil
	}
	defer resp.Body.Close()
	// A stream that the provider broke just ends.
	reply, _ := io.ReadAll(resp.Body)
	if resp.StatusCode == http.StatusOK && wholeStream.Match(reply) {
		c.reply = reply
	}
	maps.Copy(w.Header(), resp.Header)
	w.WriteHeader(resp.StatusCode)
	_, err = w.Write(reply)
	return err
}

// direct uses no proxy from the environment, and keeps no connection to a server that a test has closed.
var direct = &http.Transport{IdleConnTimeout: time.Second}

func (g *Gateway) violate(format string, args ...any) {
	g.Violations = append(g.Violations, fmt.Sprintf(format, args...))
}
