package kubeclient

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
)

// Find returns the object that NAME, KIND/NAME or WORKFLOW/TASK stands for. The last is the task's current round.
func (c *Client) Find(ctx context.Context, ref string, kinds Kinds) (client.Object, error) {
	prefix, name, hasPrefix := strings.Cut(ref, "/")
	if !hasPrefix {
		object, err := c.findNamed(ctx, ref, kinds)
		if err != nil && slices.Equal(kinds, Tasks) && c.get(ctx, ref, &v1alpha1.AgentWorkflow{}) == nil {
			return nil, fmt.Errorf("%s is a workflow; name one of its tasks, as in %[1]s/TASK", ref)
		}
		return object, err
	}
	kind := kindNamed(prefix)
	switch {
	case kind == "":
		return c.findRound(ctx, prefix, name)
	case !slices.Contains(kinds, kind):
		return nil, fmt.Errorf("%s is not an %s", ref, strings.Join(kinds, " or "))
	}
	return c.findNamed(ctx, name, Kinds{kind})
}

// kindNamed returns the kind for a resource as kubectl spells it, such as agenttasks.belay.dev, or "" for another word.
func kindNamed(resource string) string {
	resource = strings.TrimSuffix(strings.ToLower(resource), "."+v1alpha1.GroupVersion.Group)
	resource = strings.TrimSuffix(resource, "s")
	for _, kind := range AllKinds {
		if strings.ToLower(kind) == resource {
			return kind
		}
	}
	return ""
}

// findNamed returns the one object of those kinds that has the name.
func (c *Client) findNamed(ctx context.Context, name string, kinds Kinds) (client.Object, error) {
	var found []client.Object
	var refs []string
	for _, kind := range kinds {
		object := newObject(kind)
		err := c.get(ctx, name, object)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		found = append(found, object)
		refs = append(refs, viewmodel.Summarize(object).Ref())
	}
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("namespace %s has no %s named %q", c.Namespace, strings.Join(kinds, " or "), name)
	case 1:
		return found[0], nil
	}
	return nil, fmt.Errorf("%q names more than one object; write %s", name, strings.Join(refs, " or "))
}

// findRound returns the AgentTask of a task's current round.
func (c *Client) findRound(ctx context.Context, workflow, id string) (client.Object, error) {
	root, err := c.FindRoot(ctx, workflow)
	if err != nil {
		return nil, err
	}
	labels := inScope(root)
	labels[v1alpha1.LabelTask] = id
	rounds, err := c.owned(ctx, root, labels)
	if err != nil {
		return nil, err
	}
	var others []string
	for _, task := range viewmodel.NewOverview(root, rounds).Tasks {
		if task.ID != id {
			others = append(others, task.ID)
			continue
		}
		for _, round := range rounds {
			if round.Name == task.Current().Name {
				return round, nil
			}
		}
		return nil, fmt.Errorf("task %q of %s has no AgentTask yet", id, workflow)
	}
	return nil, fmt.Errorf("%s has no task %q; its tasks are %s", workflow, id, viewmodel.Few(others, 10))
}

// FindTask is Find for an AgentTask.
func (c *Client) FindTask(ctx context.Context, ref string) (*v1alpha1.AgentTask, error) {
	object, err := c.Find(ctx, ref, Tasks)
	task, _ := object.(*v1alpha1.AgentTask)
	return task, err
}

// FindTaskOrJob is Find for an AgentTask or, if there is no such task, a BackgroundJob.
func (c *Client) FindTaskOrJob(ctx context.Context, ref string) (client.Object, error) {
	task, err := c.Find(ctx, ref, Tasks)
	if err == nil {
		return task, nil
	}
	job, jobErr := c.Find(ctx, ref, Kinds{v1alpha1.KindJob})
	if jobErr == nil {
		return job, nil
	}
	prefix, _, _ := strings.Cut(ref, "/")
	if kindNamed(prefix) == v1alpha1.KindJob {
		return nil, jobErr
	}
	return nil, err
}

// FindRoot is Find for a workflow or a lone task.
func (c *Client) FindRoot(ctx context.Context, ref string) (client.Object, error) {
	object, err := c.Find(ctx, ref, WorkflowsOrTasks)
	if err != nil {
		return nil, err
	}
	owner := ownerOf(object)
	if owner != nil {
		return nil, fmt.Errorf("task %s is part of %s; name that instead", object.GetName(), owner.Name)
	}
	return object, nil
}

// ownerOf returns the workflow or lone task that made a task, or nil.
func ownerOf(object client.Object) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner == nil || !strings.HasPrefix(owner.APIVersion, v1alpha1.GroupVersion.Group+"/") {
		return nil
	}
	if !slices.Contains(WorkflowsOrTasks, owner.Kind) {
		return nil
	}
	return owner
}

// Reread returns the present state of an object. It fails for an object that was deleted, even if another has its
// name now.
func (c *Client) Reread(ctx context.Context, object client.Object) (client.Object, error) {
	s := viewmodel.Summarize(object)
	fresh := newObject(s.Kind)
	err := c.get(ctx, s.Name, fresh)
	if apierrors.IsNotFound(err) || err == nil && fresh.GetUID() != s.UID {
		return nil, fmt.Errorf("%s was deleted", s.Ref())
	}
	return fresh, err
}
