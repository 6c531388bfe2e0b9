package kubeclient

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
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
	return nil, fmt.Errorf("%d tasks of %s wait for an answer; name one of %s",
		len(tasks), ref, viewmodel.Few(names, 10))
}

func noQuestion(object client.Object) error {
	s := viewmodel.Summarize(object)
	return fmt.Errorf("%s has no open question; it is %s", s.Ref(), s.Phase)
}

// checkOpen counts a question as closed once it has an answer that fits, even before status shows that.
func checkOpen(task *v1alpha1.AgentTask) error {
	q := task.Status.Question
	answer := task.Spec.Answer
	if q == nil {
		return noQuestion(task)
	}
	if answer != nil && answer.Question == q.ID && checkFit(task, *answer) == nil && mayCount(task) {
		return fmt.Errorf("question %d of task %s has been answered already", q.ID, task.Name)
	}
	return nil
}

// checkFit fails unless the answer is one that the open question takes.
func checkFit(task *v1alpha1.AgentTask, answer v1alpha1.Answer) error {
	q := task.Status.Question
	switch {
	case answer.Question != q.ID:
		return fmt.Errorf("task %s now asks question %d, not %d; read it before you answer",
			task.Name, q.ID, answer.Question)
	case len(q.Outcomes) > 0 && !slices.Contains(q.Outcomes, answer.Outcome):
		return fmt.Errorf(`task %s takes one of the outcomes %s; use "kubectl belay answer %[1]s --outcome OUTCOME"`,
			task.Name, strings.Join(q.Outcomes, ", "))
	case len(q.Outcomes) == 0 && (answer.Outcome != "" || strings.TrimSpace(answer.Text) == ""):
		return fmt.Errorf(`task %s asks for text and takes no outcome; use "kubectl belay answer %[1]s TEXT"`,
			task.Name)
	}
	return nil
}

// CheckAnswer fails where Answer would at once.
func (c *Client) CheckAnswer(ctx context.Context, task *v1alpha1.AgentTask, answer v1alpha1.Answer) error {
	_, err := c.answerPatch(ctx, task, numbered(task, answer))
	return err
}

// numbered gives an answer that names no question the number of the one that the task shows.
func numbered(task *v1alpha1.AgentTask, answer v1alpha1.Answer) v1alpha1.Answer {
	if answer.Question == 0 && task.Status.Question != nil {
		answer.Question = task.Status.Question.ID
	}
	return answer
}

// answerPatch returns a patch that sets an answer and signs it, unless the task would not take that.
func (c *Client) answerPatch(
	ctx context.Context, task *v1alpha1.AgentTask, answer v1alpha1.Answer,
) (client.Patch, error) {
	if err := checkOpen(task); err != nil {
		return nil, err
	}
	if err := checkFit(task, answer); err != nil {
		return nil, err
	}
	me, err := c.answerer(ctx, task)
	if err != nil {
		return nil, err
	}
	// The signature must be for the text as it is stored.
	answer.Text = strings.ToValidUTF8(answer.Text, "\uFFFD")
	annotations := map[string]string{}
	maps.Copy(annotations, task.Annotations)
	sign(annotations, v1alpha1.AnnotationAnsweredBy, me, v1alpha1.ActOfAnswer(task.UID, task.Status.RunID, answer))
	signed, err := json.Marshal(annotations)
	if err != nil {
		return nil, err
	}
	value, err := json.Marshal(answer)
	// The resourceVersion makes the patch a conflict if the task has changed since those checks.
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/metadata/resourceVersion", "value": %q},
		{"op": "add", "path": "/metadata/annotations", "value": %s},
		{"op": "add", "path": "/spec/answer", "value": %s}]`, task.ResourceVersion, signed, value)
	return client.RawPatch(types.JSONPatchType, patch), err
}

// Answer replies, in the user's name, to the question with the answer's number, or else to the one that the task
// shows. It never replies to a later one, and never replaces another person's answer.
func (c *Client) Answer(ctx context.Context, task *v1alpha1.AgentTask, answer v1alpha1.Answer) error {
	answer = numbered(task, answer)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		patch, err := c.answerPatch(ctx, task, answer)
		if err != nil {
			return err
		}
		patchErr := c.kube.Patch(ctx, task, patch)
		if !apierrors.IsConflict(patchErr) {
			return patchErr
		}
		fresh, err := c.Reread(ctx, task)
		if err != nil {
			return err
		}
		task = fresh.(*v1alpha1.AgentTask)
		return patchErr
	})
}
