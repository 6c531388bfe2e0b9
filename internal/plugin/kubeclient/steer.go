package kubeclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
)

// FindAsking returns the task that ref names, or the only one of that workflow or lone task which
// waits for an answer.
func (c *Client) FindAsking(ctx context.Context, ref string) (*v1alpha1.AgentTask, error) {
	object, err := c.Find(ctx, ref, WorkflowsOrTasks)
	if err != nil {
		return nil, err
	}
	task, isTask := object.(*v1alpha1.AgentTask)
	if isTask && (task.Status.Question != nil || ownerOf(task) != nil) {
		return task, nil
	}
	tasks, err := c.owned(ctx, object, inScope(object))
	tasks = slices.DeleteFunc(tasks, func(t *v1alpha1.AgentTask) bool { return checkOpen(t) != nil })
	switch {
	case err != nil:
		return nil, err
	case len(tasks) == 0:
		return nil, noQuestion(object)
	case len(tasks) == 1:
		return tasks[0], nil
	}
	var names []string
	for _, t := range tasks {
		names = append(names, t.Name)
	}
	return nil, fmt.Errorf("%d tasks of %s wait for an answer; name one of %s", len(tasks), ref, viewmodel.Few(names, 10))
}

func noQuestion(object client.Object) error {
	s := viewmodel.Summarize(object)
	return fmt.Errorf("%s has no open question; it is %s", s.Ref(), s.Phase)
}

// checkOpen counts a question as closed once it has a fit answer, even before status shows that.
func checkOpen(task *v1alpha1.AgentTask) error {
	q, answer := task.Status.Question, task.Spec.Answer
	if q == nil {
		return noQuestion(task)
	}
	if answer != nil && answer.Question == q.ID && checkFit(task, *answer) == nil {
		return fmt.Errorf("question %d of task %s has been answered already", q.ID, task.Name)
	}
	return nil
}

func checkFit(task *v1alpha1.AgentTask, answer v1alpha1.Answer) error {
	switch q := task.Status.Question; {
	case answer.Question != q.ID:
		return fmt.Errorf("task %s now asks question %d, not %d; read it before you answer", task.Name, q.ID, answer.Question)
	case len(q.Outcomes) > 0 && !slices.Contains(q.Outcomes, answer.Outcome):
		return fmt.Errorf("task %s takes one of the outcomes %s; use \"kubectl belay answer %[1]s --outcome OUTCOME\"", task.Name, strings.Join(q.Outcomes, ", "))
	case len(q.Outcomes) == 0 && (answer.Outcome != "" || strings.TrimSpace(answer.Text) == ""):
		return fmt.Errorf("task %s asks for text and takes no outcome; use \"kubectl belay answer %[1]s TEXT\"", task.Name)
	}
	return nil
}

// Answer replies to the question with the answer's number, or else to the one that the task shows.
// It never replies to a later one, and never replaces another person's answer.
func (c *Client) Answer(ctx context.Context, task *v1alpha1.AgentTask, answer v1alpha1.Answer) error {
	if q := task.Status.Question; q != nil && answer.Question == 0 {
		answer.Question = q.ID
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := checkOpen(task); err != nil {
			return err
		}
		if err := checkFit(task, answer); err != nil {
			return err
		}
		value, _ := json.Marshal(answer) // strings and numbers cannot fail
		patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q},{"op":"add","path":"/spec/answer","value":%s}]`,
			task.ResourceVersion, value)
		err := c.kube.Patch(ctx, task, client.RawPatch(types.JSONPatchType, patch))
		if apierrors.IsConflict(err) {
			fresh, failure := c.Reread(ctx, task)
			if failure != nil {
				return failure
			}
			task = fresh.(*v1alpha1.AgentTask)
		}
		return err
	})
}

// Reread returns the present state of an object. It fails for an object that was deleted, even if another has its name now.
func (c *Client) Reread(ctx context.Context, object client.Object) (client.Object, error) {
	s := viewmodel.Summarize(object)
	fresh := newObject(s.Kind)
	err := c.get(ctx, s.Name, fresh)
	if apierrors.IsNotFound(err) || err == nil && fresh.GetUID() != s.UID {
		return nil, fmt.Errorf("%s was deleted", s.Ref())
	}
	return fresh, err
}

// patch is a JSON merge patch of the fields that steer work. A typed update would also rewrite inputs that are not
// strings.
type patch struct {
	Metadata struct {
		// UID makes the API server refuse the patch if another object has taken the name.
		UID         types.UID         `json:"uid"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	// Spec has the switches to set. A nil one is removed.
	Spec map[string]*bool `json:"spec"`
}

// setSwitch sets or removes a boolean field of the spec, and sets annotations with it.
func (c *Client) setSwitch(ctx context.Context, object client.Object, field string, on bool,
	annotations map[string]string) error {
	p := patch{Spec: map[string]*bool{field: nil}}
	p.Metadata.UID = object.GetUID()
	p.Metadata.Annotations = annotations
	if on {
		p.Spec[field] = &on
	}
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	err = c.kube.Patch(ctx, object, client.RawPatch(types.MergePatchType, data))
	if err != nil {
		_, gone := c.Reread(ctx, object)
		return cmp.Or(gone, err)
	}
	return nil
}

// Suspend sets spec.suspend.
func (c *Client) Suspend(ctx context.Context, object client.Object) error {
	return c.setSwitch(ctx, object, "suspend", true, nil)
}

// Resume removes spec.suspend.
func (c *Client) Resume(ctx context.Context, object client.Object) error {
	s := viewmodel.Summarize(object)
	if owner := ownerOf(object); owner != nil && !s.Suspend && s.Phase == v1alpha1.Suspended && !s.Stale {
		return fmt.Errorf("task %s is suspended as part of %s; resume that instead", s.Name, owner.Name)
	}
	return c.setSwitch(ctx, object, "suspend", false, nil)
}

// Cancel sets spec.cancel, unless the work has come to another end.
func (c *Client) Cancel(ctx context.Context, object client.Object) error {
	if s := viewmodel.Summarize(object); s.Over() && s.Phase != v1alpha1.Cancelled {
		return fmt.Errorf("%s has already ended as %s", s.Ref(), s.Phase)
	}
	return c.setSwitch(ctx, object, "cancel", true, nil)
}

// Request asks for a retry or a rewind, and waits until the manager has done or refused it.
// It removes spec.cancel, under which neither could start anything.
func (c *Client) Request(ctx context.Context, root client.Object, request v1alpha1.Request, timeout time.Duration) error {
	request.ID = strings.ToLower(string(request.Action) + "-" + rand.Text()[:10])
	value, _ := json.Marshal(request) // strings and numbers cannot fail
	annotations := map[string]string{v1alpha1.AnnotationRequest: string(value)}
	if err := c.setSwitch(ctx, root, "cancel", false, annotations); err != nil {
		return err
	}
	ref := viewmodel.Summarize(root).Ref()
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, timeout, true, func(context.Context) (bool, error) {
		now, err := c.Reread(ctx, root)
		if err != nil {
			return false, err
		}
		switch done := viewmodel.Summarize(now).Request; {
		case done != nil && done.ID == request.ID && done.Refusal != "":
			return false, fmt.Errorf("%s refused the %s: %s", ref, strings.ToLower(string(request.Action)), done.Refusal)
		case done != nil && done.ID == request.ID:
			return true, nil
		case now.GetAnnotations()[v1alpha1.AnnotationRequest] != string(value):
			return false, fmt.Errorf("another request to %s has replaced %s; \"kubectl belay history\" shows which were carried out", ref, request.ID)
		}
		return false, nil
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("%s has not acknowledged request %s, which stays on it and may yet be carried out; is the manager running?", ref, request.ID)
	}
	return err
}
