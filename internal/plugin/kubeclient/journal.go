package kubeclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
)

const (
	gatewayService = "https:belay-gateway:443"
	// tokenLife is the shortest that Kubernetes allows.
	tokenLife = 10 * time.Minute
	// followEvery is how often a transcript that is followed is asked for more.
	followEvery = 250 * time.Millisecond
)

var (
	errUnreachable = errors.New("the gateway cannot be reached")
	errNoHistory   = errors.New("the journal has no history")
)

type readerToken struct {
	sync.Mutex
	value string
	made  time.Time
}

func (c *Client) readerToken(ctx context.Context) (string, error) {
	c.token.Lock()
	defer c.token.Unlock()
	if time.Since(c.token.made) > tokenLife/2 {
		granted, err := c.core.ServiceAccounts(c.Namespace).CreateToken(ctx, protocol.Reader, &authenticationv1.TokenRequest{
			Spec: authenticationv1.TokenRequestSpec{Audiences: []string{protocol.ReaderAudience}, ExpirationSeconds: new(int64(tokenLife.Seconds()))},
		}, metav1.CreateOptions{})
		if apierrors.IsNotFound(err) {
			return "", fmt.Errorf("%w in namespace %s, which has no ServiceAccount %s; does the manager watch it?", errNoHistory, c.Namespace, protocol.Reader)
		}
		if err != nil {
			return "", fmt.Errorf("reading the journal takes the view role in namespace %s: %w", c.Namespace, err)
		}
		// Without its monotonic reading, the time also counts while the user's computer sleeps.
		c.token.value, c.token.made = granted.Status.Token, time.Now().Round(0)
	}
	return c.token.value, nil
}

// cursor is a reader's place in a scope's records, or in those of one task or kind.
type cursor struct {
	*Client
	scope      types.UID
	task, kind string
	after      int64
}

// scopeOf returns the scope whose journal has a workflow's or a task's records.
func scopeOf(object client.Object) types.UID {
	if owner := ownerOf(object); owner != nil {
		return owner.UID
	}
	return object.GetUID()
}

// read hands on each page of the records that are new.
func (c *cursor) read(ctx context.Context, each func([]protocol.Record) error) error {
	for {
		page, err := c.page(ctx)
		if err != nil || len(page) == 0 {
			return err
		}
		if err := each(page); err != nil {
			return err
		}
		c.after = page[len(page)-1].ID
	}
}

func (c *cursor) all(ctx context.Context) (records []protocol.Record, err error) {
	err = c.read(ctx, func(page []protocol.Record) error {
		records = append(records, page...)
		return nil
	})
	return records, err
}

func (c *cursor) page(ctx context.Context) (page []protocol.Record, err error) {
	token, err := c.readerToken(ctx)
	if err != nil {
		return nil, err
	}
	body, err := c.core.RESTClient().Get().Namespace(c.system).Resource("services").Name(gatewayService).SubResource("proxy").
		Suffix(protocol.HistoryPath, string(c.scope)).SetHeader(protocol.HeaderToken, token).
		Param("after", strconv.FormatInt(c.after, 10)).Param("task", c.task).Param("kind", c.kind).DoRaw(ctx)
	if err == nil {
		return page, json.Unmarshal(body, &page)
	}
	// The API server's own refusals are a Status, and the gateway's are plain text.
	var status metav1.Status
	answered, isAnswer := errors.AsType[*apierrors.StatusError](err)
	switch ours := json.Unmarshal(body, &status) != nil; {
	case !isAnswer:
		return nil, fmt.Errorf("%w: %w", errUnreachable, err)
	case answered.Status().Code >= http.StatusInternalServerError:
		return nil, fmt.Errorf("%w; is the manager in namespace %s running? %s", errUnreachable, c.system, cause(status, body))
	case ours && apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%w of this object", errNoHistory)
	case ours:
		return nil, fmt.Errorf("the gateway refused: %s", cause(status, body))
	}
	return nil, fmt.Errorf("reading the journal through namespace %s; if Belay is installed in another, set --belay-namespace: %s", c.system, status.Message)
}

func cause(status metav1.Status, body []byte) string {
	if status.Message != "" {
		return status.Message
	}
	return protocol.Cut(strings.TrimSpace(string(body)), 512)
}

// unlessNew drops the error of a history that is missing because the work has yet to start.
func unlessNew(object client.Object, err error) error {
	if errors.Is(err, errNoHistory) && viewmodel.Summarize(object).Started.IsZero() {
		return nil
	}
	return err
}

// History reads the transitions and outputs of the scope that a workflow or task belongs to.
func (c *Client) History(ctx context.Context, object client.Object) (*viewmodel.History, error) {
	var states, outputs []protocol.Record
	var both errgroup.Group
	for kind, into := range map[string]*[]protocol.Record{protocol.RecordState: &states, protocol.RecordOutput: &outputs} {
		both.Go(func() (err error) {
			*into, err = (&cursor{Client: c, scope: scopeOf(object), kind: kind}).all(ctx)
			return err
		})
	}
	if err := unlessNew(object, both.Wait()); err != nil {
		return nil, err
	}
	history := &viewmodel.History{}
	return history, history.Add(append(states, outputs...))
}

// Output returns a task's whole output. For a command that failed, that is the cause and what it printed.
func (c *Client) Output(ctx context.Context, task *v1alpha1.AgentTask) (string, error) {
	s := viewmodel.Summarize(task)
	if s.Phase == v1alpha1.Failed && task.Status.RunID != "" {
		printed, err := c.printed(ctx, task)
		if err != nil || printed != (protocol.Printed{}) {
			text, _ := printed.After(viewmodel.Describe(s.Standing), protocol.MaxBody)
			return text, err
		}
	}
	if s.Phase != v1alpha1.Completed {
		return "", fmt.Errorf("task %s has no output, since it is %s", s.Name, viewmodel.Describe(s.Standing))
	}
	outputs, err := (&cursor{Client: c, scope: scopeOf(task), task: task.Name}).outputs(ctx)
	if output, ok := outputs[task.Status.RunID]; ok || err != nil {
		return output, err
	}
	return "", fmt.Errorf("the journal has no output of task %s", s.Name)
}

// printed returns what the command of a task wrote in its last attempt.
func (c *Client) printed(ctx context.Context, task *v1alpha1.AgentTask) (protocol.Printed, error) {
	from := &cursor{Client: c, scope: scopeOf(task), task: task.Name, kind: string(protocol.EntryLog)}
	records, err := from.all(ctx)
	var entries []protocol.Entry
	for _, r := range records {
		if r.RunID == task.Status.RunID {
			entry, unreadable := viewmodel.Decode[protocol.Entry](r)
			entries = append(entries, entry)
			err = errors.Join(err, unreadable)
		}
	}
	return protocol.PrintedIn(entries), err
}

// JobOutput returns what the journal keeps of an ended job's output, whether it succeeded or not.
func (c *Client) JobOutput(ctx context.Context, job *v1alpha1.BackgroundJob) (string, error) {
	if s := viewmodel.Summarize(job); !s.Phase.Ended() {
		return "", fmt.Errorf("job %s is %s; until it ends, its status.output has the last lines", s.Name, viewmodel.Describe(s.Standing))
	}
	from := &cursor{Client: c, scope: job.UID, task: job.Name, kind: protocol.RecordOutput}
	if ownerOf(job) != nil {
		from.scope = types.UID(job.Labels[v1alpha1.LabelScope])
	}
	records, err := from.all(ctx)
	if err != nil {
		return "", err
	}
	if len(records) == 0 {
		return "", fmt.Errorf("the journal has no output of job %s, which is %s", job.Name, viewmodel.Describe(viewmodel.Summarize(job).Standing))
	}
	output, err := viewmodel.Decode[protocol.Output](records[len(records)-1])
	return output.Text, err
}

// outputs returns the outputs by run.
func (c *cursor) outputs(ctx context.Context) (map[string]string, error) {
	c.kind = protocol.RecordOutput
	records, err := c.all(ctx)
	outputs := map[string]string{}
	for _, r := range records {
		output, failure := viewmodel.Decode[protocol.Output](r)
		outputs[r.RunID], err = output.Text, errors.Join(err, failure)
	}
	return outputs, err
}

// Result is the whole output of a task.
type Result struct {
	Task    string `json:"task"`
	Outcome string `json:"outcome,omitempty"`
	Output  string `json:"output"`
}

// Results returns the outputs of a completed workflow's last tasks.
func (c *Client) Results(ctx context.Context, workflow *v1alpha1.AgentWorkflow) (results []Result, err error) {
	if s := viewmodel.Summarize(workflow); s.Phase != v1alpha1.Completed {
		return nil, fmt.Errorf("workflow %s has no result, since it is %s; name one of its tasks, as in %[1]s/TASK", s.Name, viewmodel.Describe(s.Standing))
	}
	board, err := c.Board(ctx, workflow)
	if err != nil {
		return nil, err
	}
	last, from := board.Results(), &cursor{Client: c, scope: workflow.UID}
	if len(last) == 1 {
		from.task = last[0].Name
	}
	outputs, err := from.outputs(ctx)
	for _, round := range last {
		output, ok := outputs[round.RunID]
		if !ok && err == nil {
			err = fmt.Errorf("the journal has no output of task %s", round.Name)
		}
		results = append(results, Result{Task: round.Name, Outcome: round.Outcome, Output: output})
	}
	return results, err
}

// Transcript hands on a task's conversation, piece by piece. With follow it goes on until the task
// ends, and waits out a restart of the manager.
func (c *Client) Transcript(ctx context.Context, task *v1alpha1.AgentTask, follow bool, each func([]viewmodel.Line) error) error {
	scope := scopeOf(task)
	var history *viewmodel.History
	transcript := viewmodel.Transcript{Command: task.Spec.Agent != nil && len(task.Spec.Agent.Command) > 0}
	transcript.Earlier = func(run string) ([]protocol.Record, error) {
		if history == nil {
			history = &viewmodel.History{}
			if err := (&cursor{Client: c, scope: scope, kind: protocol.RecordState}).read(ctx, history.Add); err != nil {
				return nil, err
			}
		}
		records, err := (&cursor{Client: c, scope: scope, task: history.TaskOfRun(run)}).all(ctx)
		return slices.DeleteFunc(records, func(r protocol.Record) bool { return r.RunID != run }), err
	}
	from, reached := &cursor{Client: c, scope: scope, task: task.Name}, false
	return wait.PollUntilContextCancel(ctx, followEvery, true, func(ctx context.Context) (bool, error) {
		err := from.read(ctx, func(page []protocol.Record) error {
			lines, err := transcript.Add(page)
			if err != nil || len(lines) == 0 {
				reached = reached && err == nil // half a page cannot be read again
				return err
			}
			return each(lines)
		})
		switch {
		case follow && reached && errors.Is(err, errUnreachable):
			return false, nil
		case follow && from.after == 0 && unlessNew(task, err) == nil:
			// Nothing is journaled yet, and for a task that is deleted or invalid nothing will be.
			now, err := c.Reread(ctx, task)
			return err == nil && viewmodel.Summarize(now).Over() && viewmodel.Summarize(now).Started.IsZero(), err
		case from.after == 0:
			err = unlessNew(task, err)
		}
		reached = true
		return !follow || transcript.Ended(), err
	})
}
