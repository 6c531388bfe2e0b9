// Package kubeclient reads and steers Belay's objects in one namespace, with a user's own rights.
package kubeclient

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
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
	tokens *tokens
}

// New returns a Client. It makes no request.
func New(config *rest.Config, namespace, system string) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // The API server's own fairness rules apply.
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), v1alpha1.AddToScheme(kinds)); err != nil {
		return nil, err
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	kube, err := client.NewWithWatch(config, client.Options{Scheme: kinds, HTTPClient: httpClient})
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &Client{
		Namespace: namespace,
		system:    system,
		config:    config,
		kube:      kube,
		core:      core,
		tokens:    newTokens(),
	}, nil
}

// In returns a Client for another namespace.
func (c *Client) In(namespace string) *Client {
	other := *c
	other.Namespace = namespace
	other.tokens = newTokens()
	return &other
}

// Kinds is a choice among Belay's kinds.
type Kinds []string

// The choices that commands offer.
var (
	Tasks            = Kinds{v1alpha1.KindTask}
	TasksOrJobs      = Kinds{v1alpha1.KindTask, v1alpha1.KindJob}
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

// owned returns the AgentTasks with the labels that the root has made.
func (c *Client) owned(ctx context.Context, root client.Object,
	labels client.MatchingLabels) (tasks []*v1alpha1.AgentTask, err error) {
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

// Overview reads a workflow's or a lone task's tasks. It does not need the manager, without which it
// only lacks the creators of the tasks that agents made.
func (c *Client) Overview(ctx context.Context, root client.Object) (*viewmodel.Overview, error) {
	tasks, err := c.owned(ctx, root, inScope(root))
	overview := viewmodel.NewOverview(root, tasks)
	c.annotator(root, Brief)(ctx, overview)
	return overview, err
}

// Roots returns the namespace's workflows and lone tasks, newest first.
func (c *Client) Roots(ctx context.Context) ([]viewmodel.Summary, error) {
	var workflows v1alpha1.AgentWorkflowList
	var tasks v1alpha1.AgentTaskList
	if err := c.kube.List(ctx, &workflows, client.InNamespace(c.Namespace)); err != nil {
		return nil, err
	}
	lone := &client.ListOptions{Raw: &metav1.ListOptions{LabelSelector: "!" + v1alpha1.LabelScope}}
	err := c.kube.List(ctx, &tasks, client.InNamespace(c.Namespace), lone)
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
