package webui

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
)

// The types here are mirrored in assets/types.d.ts.

const (
	maxBody        = 1 << 20
	requestTimeout = 30 * time.Second
)

func (s *Server) api() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /api/roots", stream(s.roots))
	mux.Handle("GET /api/overview", stream(s.overview))
	mux.Handle("GET /api/transcript", stream(s.transcript))
	mux.HandleFunc("POST /api/act", func(w http.ResponseWriter, r *http.Request) {
		var a action
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&a); err != nil {
			http.Error(w, "reading the request: "+err.Error(), http.StatusBadRequest)
			return
		}
		if err := s.act(r.Context(), a); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
		}
	})
	return mux
}

// frame is one line of a stream. Its last may be an error.
type frame[T any] struct {
	Data  *T     `json:"data,omitempty"`
	Error string `json:"error,omitempty"`
}

// stream serves what produce sends about the object in the parameter ref, as lines of JSON.
func stream[T any](produce func(ctx context.Context, ref string, send func(T) error) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/x-ndjson")
		write := func(f frame[T]) error {
			if err := json.NewEncoder(w).Encode(f); err != nil {
				return err
			}
			return http.NewResponseController(w).Flush()
		}
		send := func(data T) error { return write(frame[T]{Data: &data}) }
		if err := produce(r.Context(), r.URL.Query().Get("ref"), send); err != nil {
			_ = write(frame[T]{Error: err.Error()}) // The page may have gone.
		}
	}
}

type listing struct {
	Namespace string              `json:"namespace"`
	Roots     []viewmodel.Summary `json:"roots"`
}

func (s *Server) roots(ctx context.Context, _ string, send func(listing) error) error {
	return wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(ctx context.Context) (bool, error) {
		roots, err := s.cluster.Roots(ctx)
		if err != nil {
			return false, err
		}
		return false, send(listing{s.cluster.Namespace, roots})
	})
}

type graph struct {
	*viewmodel.Overview
	Edges []viewmodel.Edge `json:"edges"`
}

func (s *Server) overview(ctx context.Context, ref string, send func(graph) error) error {
	root, err := s.cluster.FindRoot(ctx, ref)
	if err != nil {
		return err
	}
	return s.cluster.Watch(ctx, root, kubeclient.Full, func(overview *viewmodel.Overview) (bool, error) {
		return false, send(graph{overview, overview.Edges()})
	})
}

func (s *Server) transcript(ctx context.Context, ref string, send func([]viewmodel.Line) error) error {
	task, err := s.cluster.FindTask(ctx, ref)
	if err != nil {
		return err
	}
	return s.cluster.Transcript(ctx, task, true, send)
}

// action is what a button asks for.
type action struct {
	// Verb is answer, retry, rewind, suspend, resume or cancel.
	Verb string `json:"verb"`
	Ref  string `json:"ref"`
	// UID is that of the object which the page showed.
	UID    types.UID       `json:"uid"`
	Answer v1alpha1.Answer `json:"answer"`
	Task   string          `json:"task"`
	Round  int32           `json:"round"`
	Turn   int32           `json:"turn"`
}

func (s *Server) act(ctx context.Context, a action) error {
	c := s.cluster
	object, err := c.Find(ctx, a.Ref, kubeclient.WorkflowsOrTasks)
	if err != nil {
		return err
	}
	if object.GetUID() != a.UID {
		return fmt.Errorf("%s has been deleted and made anew; reload the page", a.Ref)
	}
	task, isTask := object.(*v1alpha1.AgentTask)
	switch {
	case a.Verb == "answer" && isTask:
		return c.Answer(ctx, task, a.Answer)
	case a.Verb == "retry":
		return c.Request(ctx, object, v1alpha1.Request{Action: v1alpha1.ActionRetry}, requestTimeout)
	case a.Verb == "rewind":
		request := v1alpha1.Request{Action: v1alpha1.ActionRewind, Task: a.Task, Round: a.Round, Turn: a.Turn}
		return c.Request(ctx, object, request, requestTimeout)
	case a.Verb == "suspend":
		return c.Suspend(ctx, object)
	case a.Verb == "resume":
		return c.Resume(ctx, object)
	case a.Verb == "cancel":
		return c.Cancel(ctx, object)
	}
	return fmt.Errorf("%q cannot be done to %s", a.Verb, a.Ref)
}
