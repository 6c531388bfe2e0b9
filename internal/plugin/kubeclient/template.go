package kubeclient

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/misread"
	"belay.dev/belay/internal/templateplan"
)

// Template returns a template.
func (c *Client) Template(ctx context.Context, name string) (*v1alpha1.AgentWorkflowTemplate, error) {
	template := &v1alpha1.AgentWorkflowTemplate{}
	err := c.get(ctx, name, template)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("namespace %s has no %s named %q", c.Namespace, v1alpha1.KindTemplate, name)
	}
	return template, err
}

// NewRun returns a run of a template for Create, unless the template, the inputs or the concurrency policy forbid it.
func (c *Client) NewRun(ctx context.Context, name string, inputs map[string]string) (*v1alpha1.AgentWorkflow, error) {
	template, err := c.Template(ctx, name)
	if err != nil {
		return nil, err
	}
	misreads, err := misread.Fetch(ctx, c.kube, template)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(templateplan.Check(template), misreads.Err()); err != nil {
		return nil, fmt.Errorf("template %s is invalid: %w", name, err)
	}
	run, err := templateplan.NewRun(template, templateplan.Start{
		Name:   v1alpha1.RunName(name, rand.Text()),
		Source: "kubectl belay run",
		Time:   time.Now(),
		Inputs: inputs,
	})
	if err != nil {
		return nil, fmt.Errorf("template %s: %w", name, err)
	}
	if !templateplan.HasTicket(run) {
		return run, nil
	}

	// The run keeps its ticket even if nothing is ahead of it. Only the manager knows that nothing is about to be.
	var list v1alpha1.AgentWorkflowList
	err = c.kube.List(ctx, &list, client.InNamespace(c.Namespace), client.MatchingLabels{v1alpha1.LabelTemplate: name})
	if err != nil {
		return nil, err
	}
	var others []*v1alpha1.AgentWorkflow
	for i := range list.Items {
		others = append(others, &list.Items[i])
	}
	if _, refusal := templateplan.Admit(template, run, others); refusal != nil {
		return nil, fmt.Errorf("template %s starts no run: %w", name, refusal)
	}
	return run, nil
}

// Create creates a run, which is then as the API server has stored it.
func (c *Client) Create(ctx context.Context, run *v1alpha1.AgentWorkflow) error {
	c.signStart(ctx, run)
	return c.kube.Create(ctx, run, client.FieldOwner(fieldManager))
}
