package kubeclient

import (
	"cmp"
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/statelog"
)

// UsedFiles returns the workspace.files of a workflow or lone task, and reports whether a task has started on its
// workspace. It reports false if there is no such object, or if its spec is invalid and so may not be the one in use.
func (c *Client) UsedFiles(ctx context.Context, kind, name string) (id string, used bool, err error) {
	root := newObject(kind)
	if err := c.get(ctx, name, root); err != nil {
		return "", false, client.IgnoreNotFound(err)
	}
	spec, summary := compile(root), viewmodel.Summarize(root)
	if spec == nil || summary.Reason == v1alpha1.ReasonInvalidSpec {
		return "", false, nil
	}
	if spec.Lone {
		return spec.Workspace.Files, spec.UsesFiles() && !summary.Started.IsZero(), nil
	}
	tasks, err := c.owned(ctx, root, inScope(root))
	used = slices.ContainsFunc(tasks, func(task *v1alpha1.AgentTask) bool { return hasUsedFiles(task, spec) })
	return spec.Workspace.Files, used, err
}

// hasUsedFiles reports whether a task that the spec declares, or an item of one, has started on the workspace.
func hasUsedFiles(task *v1alpha1.AgentTask, spec *plan.Spec) bool {
	itemOf := task.Labels[v1alpha1.LabelItemOf]
	id := cmp.Or(itemOf, task.Labels[v1alpha1.LabelTask])
	return task.Status.StartTime != nil && slices.ContainsFunc(spec.Order, func(def *plan.Definition) bool {
		hasRunner := def.Kind == statelog.KindAgent || itemOf != ""
		return def.ID == id && hasRunner && def.Agent != nil && def.Agent.UsesFiles
	})
}
