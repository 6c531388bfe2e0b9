// Package kubeclient reads and steers Belay's objects in one namespace, with a user's own rights.
package kubeclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
)

// Client is safe for concurrent use.
type Client struct {
	Namespace string
	// system is the namespace that Belay is installed in.
	system string
	config *rest.Config
	kube   client.WithWatch
	core   corev1client.CoreV1Interface
	token  *readerToken
}

// New returns a Client. It makes no request.
func New(config *rest.Config, namespace, system string) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // the API server's own fairness rules apply
	kinds := runtime.NewScheme()
	httpClient, err := rest.HTTPClientFor(config)
	if err := errors.Join(err, scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)); err != nil {
		return nil, err
	}
	c := &Client{Namespace: namespace, system: system, config: config, token: &readerToken{}}
	if c.kube, err = client.NewWithWatch(config, client.Options{Scheme: kinds, HTTPClient: httpClient}); err != nil {
		return nil, err
	}
	c.core, err = corev1client.NewForConfigAndClient(config, httpClient)
	return c, err
}

// In returns a Client for another namespace.
func (c *Client) In(namespace string) *Client {
	other := *c
	other.Namespace, other.token = namespace, &readerToken{}
	return &other
}

// Kinds is a choice among Belay's kinds.
type Kinds []string

// The choices that commands offer.
var (
	Tasks            = Kinds{v1alpha1.KindTask}
	WorkflowsOrTasks = Kinds{v1alpha1.KindWorkflow, v1alpha1.KindTask}
	AllKinds         = Kinds{v1alpha1.KindWorkflow, v1alpha1.KindTask, v1alpha1.KindJob}
)

func newObject(kind string) client.Object {
	switch kind {
	case v1alpha1.KindWorkflow:
		return &v1alpha1.AgentWorkflow{}
	case v1alpha1.KindTask:
		return &v1alpha1.AgentTask{}
	}
	return &v1alpha1.BackgroundJob{}
}

func (c *Client) get(ctx context.Context, name string, into client.Object) error {
	err := c.kube.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: name}, into)
	if meta.IsNoMatchError(err) {
		return fmt.Errorf("this cluster does not have Belay installed: %w", err)
	}
	return err
}

// Find returns the object that NAME, KIND/NAME or WORKFLOW/TASK stands for. The last is the task's
// current round. A name that fits two of the kinds is refused.
func (c *Client) Find(ctx context.Context, ref string, kinds Kinds) (client.Object, error) {
	name := ref
	if first, rest, ok := strings.Cut(ref, "/"); ok {
		resource := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(first), "."+v1alpha1.GroupVersion.Group), "s")
		i := slices.IndexFunc(AllKinds, func(kind string) bool { return strings.ToLower(kind) == resource })
		switch {
		case i < 0:
			return c.findRound(ctx, first, rest)
		case !slices.Contains(kinds, AllKinds[i]):
			return nil, fmt.Errorf("%s is not an %s", ref, strings.Join(kinds, " or "))
		}
		kinds, name = AllKinds[i:i+1], rest
	}
	var found []client.Object
	var refs []string
	for _, kind := range kinds {
		object := newObject(kind)
		if err := c.get(ctx, name, object); err == nil {
			found, refs = append(found, object), append(refs, viewmodel.Summarize(object).Ref())
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, fmt.Errorf("%q names more than one object; write %s", name, strings.Join(refs, " or "))
	case name == ref && slices.Equal(kinds, Tasks) && c.get(ctx, name, &v1alpha1.AgentWorkflow{}) == nil:
		return nil, fmt.Errorf("%s is a workflow; name one of its tasks, as in %[1]s/TASK", name)
	}
	return nil, fmt.Errorf("namespace %s has no %s named %q", c.Namespace, strings.Join(kinds, " or "), name)
}

func (c *Client) findRound(ctx context.Context, workflow, id string) (client.Object, error) {
	root, err := c.FindRoot(ctx, workflow)
	if err != nil {
		return nil, err
	}
	rounds, err := c.owned(ctx, root, client.MatchingLabels{v1alpha1.LabelScope: string(root.GetUID()), v1alpha1.LabelTask: id})
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, task := range viewmodel.NewBoard(root, rounds).Tasks {
		if ids = append(ids, task.ID); task.ID != id {
			continue
		}
		if i := slices.IndexFunc(rounds, func(t *v1alpha1.AgentTask) bool { return t.Name == task.Current().Name }); i >= 0 {
			return rounds[i], nil
		}
		return nil, fmt.Errorf("task %q of %s has no AgentTask yet", id, workflow)
	}
	return nil, fmt.Errorf("%s has no task %q; its tasks are %s", workflow, id, viewmodel.Few(ids, 10))
}

// FindTask is Find for an AgentTask.
func (c *Client) FindTask(ctx context.Context, ref string) (*v1alpha1.AgentTask, error) {
	object, err := c.Find(ctx, ref, Tasks)
	task, _ := object.(*v1alpha1.AgentTask)
	return task, err
}

// FindRoot is Find for a workflow or a lone task.
func (c *Client) FindRoot(ctx context.Context, ref string) (client.Object, error) {
	object, err := c.Find(ctx, ref, WorkflowsOrTasks)
	if err != nil {
		return nil, err
	}
	if owner := ownerOf(object); owner != nil {
		return nil, fmt.Errorf("task %s is part of %s; name that instead", object.GetName(), owner.Name)
	}
	return object, nil
}

// ownerOf returns the workflow or lone task that made a task, or nil.
func ownerOf(object client.Object) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(object)
	if owner != nil && strings.HasPrefix(owner.APIVersion, v1alpha1.GroupVersion.Group+"/") && slices.Contains(WorkflowsOrTasks, owner.Kind) {
		return owner
	}
	return nil
}

// owned returns the AgentTasks with the labels that the root has made.
func (c *Client) owned(ctx context.Context, root client.Object, labels client.MatchingLabels) (tasks []*v1alpha1.AgentTask, err error) {
	var list v1alpha1.AgentTaskList
	err = c.kube.List(ctx, &list, client.InNamespace(c.Namespace), labels)
	for i := range list.Items {
		if metav1.IsControlledBy(&list.Items[i], root) {
			tasks = append(tasks, &list.Items[i])
		}
	}
	return tasks, err
}

func inScope(root client.Object) client.MatchingLabels {
	return client.MatchingLabels{v1alpha1.LabelScope: string(root.GetUID())}
}

// Board reads a workflow's or a lone task's tasks. It does not need the manager, without which it
// only lacks the creators of the tasks that agents made.
func (c *Client) Board(ctx context.Context, root client.Object) (*viewmodel.Board, error) {
	tasks, err := c.owned(ctx, root, inScope(root))
	board := viewmodel.NewBoard(root, tasks)
	c.annotator(root, false)(ctx, board)
	return board, err
}

// Roots returns the namespace's workflows and lone tasks, newest first.
func (c *Client) Roots(ctx context.Context) ([]viewmodel.Summary, error) {
	var workflows v1alpha1.AgentWorkflowList
	var tasks v1alpha1.AgentTaskList
	if err := c.kube.List(ctx, &workflows, client.InNamespace(c.Namespace)); err != nil {
		return nil, err
	}
	err := c.kube.List(ctx, &tasks, client.InNamespace(c.Namespace), &client.ListOptions{Raw: &metav1.ListOptions{LabelSelector: "!" + v1alpha1.LabelScope}})
	roots := []viewmodel.Summary{}
	for i := range workflows.Items {
		roots = append(roots, viewmodel.Summarize(&workflows.Items[i]))
	}
	for i := range tasks.Items {
		roots = append(roots, viewmodel.Summarize(&tasks.Items[i]))
	}
	slices.SortStableFunc(roots, func(a, b viewmodel.Summary) int { return b.Created.Compare(a.Created) })
	return roots, err
}

// Names returns the names of the objects of some kinds.
func (c *Client) Names(ctx context.Context, kinds Kinds) (names []string, err error) {
	for _, kind := range kinds {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
		err = errors.Join(err, c.kube.List(ctx, &list, client.InNamespace(c.Namespace)))
		for _, item := range list.Items {
			names = append(names, item.Name)
		}
	}
	return names, err
}

// Namespaces returns the names of the cluster's namespaces.
func (c *Client) Namespaces(ctx context.Context) (names []string, err error) {
	var list corev1.NamespaceList
	err = c.kube.List(ctx, &list)
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names, err
}
