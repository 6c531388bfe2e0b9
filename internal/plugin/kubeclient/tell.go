package kubeclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/statelog"
)

// maxWaitingTells is half of those that status acknowledges, so each sender still finds their own there.
const maxWaitingTells = 16

// ErrTellWaits means that a Tell is stored on its object, and that the manager has yet to take it.
var ErrTellWaits = errors.New("the manager has not taken it yet")

// FindListener returns the workflow or lone task that a task belongs to, and the task's ID there. A workflow's name
// stands for its only task that is running, or else for its only task with an agent.
func (c *Client) FindListener(ctx context.Context, ref string) (root client.Object, id string, err error) {
	workflow, id, hasID := strings.Cut(ref, "/")
	if hasID && kindNamed(workflow) == "" {
		// The task's newest round need not have its AgentTask yet.
		root, err = c.FindRoot(ctx, workflow)
		return root, id, err
	}
	object, err := c.Find(ctx, ref, WorkflowsOrTasks)
	if err != nil {
		return nil, "", err
	}
	if owner := ownerOf(object); owner != nil {
		root, err = c.findNamed(ctx, owner.Name, Kinds{owner.Kind})
		if err == nil && root.GetUID() != owner.UID {
			err = fmt.Errorf("task %s is left of an earlier %s", object.GetName(), owner.Name)
		}
		return root, object.GetLabels()[v1alpha1.LabelTask], err
	}
	if _, lone := object.(*v1alpha1.AgentTask); lone {
		return object, statelog.LoneID, nil
	}
	id, err = c.onlyListener(ctx, object)
	return object, id, err
}

func (c *Client) onlyListener(ctx context.Context, workflow client.Object) (id string, err error) {
	tasks, err := c.owned(ctx, workflow, inScope(workflow))
	if err != nil {
		return "", err
	}
	var all, running []string
	for _, task := range viewmodel.NewOverview(workflow, tasks).Tasks {
		if task.Human || task.FanOut {
			continue
		}
		all = append(all, task.ID)
		if task.Current().Phase == v1alpha1.Running {
			running = append(running, task.ID)
		}
	}
	switch {
	case len(running) == 1:
		return running[0], nil
	case len(all) == 1:
		return all[0], nil
	case len(all) == 0:
		return "", fmt.Errorf("%s has no task with an agent", workflow.GetName())
	}
	return "", fmt.Errorf("say which task to tell, as in %s/TASK; there are %s", workflow.GetName(), viewmodel.Few(all, 10))
}

// Tell says something to a task of a workflow or lone task, and waits until the manager has passed it on or refused.
// If that takes too long, it returns ErrTellWaits.
func (c *Client) Tell(ctx context.Context, root client.Object, tell v1alpha1.Tell, timeout time.Duration) error {
	switch {
	case strings.TrimSpace(tell.Text) == "" || !utf8.ValidString(tell.Text):
		return errors.New("what you tell a task must be UTF-8 text that is not blank")
	case len(tell.Text) > v1alpha1.MaxTell:
		return fmt.Errorf("the text has %d bytes, and may have %d", len(tell.Text), v1alpha1.MaxTell)
	}
	value, err := json.Marshal(tell)
	if err != nil {
		return err
	}
	me, ref := c.signer(ctx), viewmodel.Summarize(root).Ref()

	// Each try reads the object anew. A write that has begun is not cut short, or nobody would know if it was stored.
	var number int32
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, timeout, true, func(context.Context) (bool, error) {
		now, err := c.Reread(ctx, root)
		if err != nil {
			return false, err
		}
		if number == 0 {
			number, err = c.storeTell(ctx, now, string(value), me)
			return false, err
		}
		return acknowledged(viewmodel.Summarize(now), number)
	})
	switch {
	case wait.Interrupted(err) && number == 0:
		return fmt.Errorf("nothing was sent, since %s has not started; is the manager running?", ref)
	case wait.Interrupted(err):
		return ErrTellWaits
	case err != nil && number != 0 && !errors.Is(err, errTellRefused):
		return fmt.Errorf("it is stored as tell %d, so do not send it again, but: %w", number, err)
	}
	return err
}

var errTellRefused = errors.New("refused the tell")

func acknowledged(root viewmodel.Summary, number int32) (bool, error) {
	i := slices.IndexFunc(root.Tells, func(status v1alpha1.TellStatus) bool { return status.Number == number })
	if i >= 0 && root.Tells[i].Refusal != "" {
		return false, fmt.Errorf("%s %w: %s", root.Ref(), errTellRefused, root.Tells[i].Refusal)
	}
	if i < 0 && root.LastTell() > number {
		return false, errors.New(`status has only later ones; "kubectl belay history" shows what became of it`)
	}
	return i >= 0, nil
}

// tellPatch is a JSON merge patch, in which nil removes.
type tellPatch struct {
	Metadata struct {
		// ResourceVersion makes the patch a conflict if another sender has taken the number.
		ResourceVersion string             `json:"resourceVersion"`
		Annotations     map[string]*string `json:"annotations"`
	} `json:"metadata"`
	Spec map[string]*bool `json:"spec,omitempty"`
}

// storeTell adds a Tell under the next number, and removes those that have been acknowledged. It returns 0 if it is
// to be tried again.
func (c *Client) storeTell(ctx context.Context, root client.Object, value string, by v1alpha1.Person) (int32, error) {
	s := viewmodel.Summarize(root)
	if slices.Contains([]string{v1alpha1.ReasonQueued, v1alpha1.ReasonRestored, v1alpha1.ReasonJournalLost}, s.Reason) {
		return 0, fmt.Errorf("%s cannot be told anything: %s", s.Ref(), viewmodel.Explain(s.Status))
	}
	if s.Stale && s.Started.IsZero() {
		return 0, nil // The manager refuses what it finds on work that it has never seen.
	}

	var patch tellPatch
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = root.GetResourceVersion(), map[string]*string{}
	last, waiting := s.LastTell(), 0
	for _, number := range v1alpha1.TellNumbers(root.GetAnnotations()) {
		if number > s.LastTell() {
			last, waiting = number, waiting+1
			continue
		}
		key, signatureKey := v1alpha1.TellKeys(number)
		patch.Metadata.Annotations[key], patch.Metadata.Annotations[signatureKey] = nil, nil
	}
	if waiting >= maxWaitingTells || last == math.MaxInt32 {
		return 0, fmt.Errorf("nothing was sent, since %s has no room after tell %d, with %d that the manager "+
			"has not taken; is it running?", s.Ref(), last, waiting)
	}

	key, signatureKey := v1alpha1.TellKeys(last + 1)
	added := map[string]string{key: value}
	sign(added, signatureKey, by, v1alpha1.ActOfAnnotation(root.GetUID(), key, value))
	for name, text := range added {
		patch.Metadata.Annotations[name] = &text
	}
	if s.Over() {
		patch.Spec = map[string]*bool{"cancel": nil}
	}
	data, err := json.Marshal(patch)
	if err != nil {
		return 0, err
	}
	err = c.kube.Patch(ctx, root, client.RawPatch(types.MergePatchType, data))
	switch {
	case apierrors.IsConflict(err):
		return 0, nil
	case err != nil:
		return 0, err
	}
	return last + 1, nil
}
