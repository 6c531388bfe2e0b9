package kubeclient

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/speccheck"
)

// CheckSameWork fails if an object no longer asks for the work that was applied. Steering that work, such as by
// suspending it or raising its budget, does not replace it.
func CheckSameWork(applied, now client.Object) error {
	if applied.GetGeneration() == now.GetGeneration() || sameWork(applied, now) {
		return nil
	}
	return fmt.Errorf("the spec of %s was replaced after it was applied, so its result would be that of other work; "+
		"to run several at once, give each its own name or use metadata.generateName", viewmodel.Summarize(now).Ref())
}

// CheckNotStarted fails for a job that has started with other settings, whose result would not be that of these.
func (c *Client) CheckNotStarted(ctx context.Context, job *v1alpha1.BackgroundJob) error {
	if job.Name == "" {
		return nil
	}
	var live v1alpha1.BackgroundJob
	if err := c.get(ctx, job.Name, &live); err != nil {
		return client.IgnoreNotFound(err)
	}
	if live.Status.StartTime != nil && !sameWork(job, &live) {
		return fmt.Errorf("%s has started with another spec, and a job runs once; delete it, or use another name",
			viewmodel.Summarize(&live).Ref())
	}
	return nil
}

func sameWork(a, b client.Object) bool {
	if job, ok := a.(*v1alpha1.BackgroundJob); ok {
		return equality.Semantic.DeepEqual(jobWork(job), jobWork(b.(*v1alpha1.BackgroundJob)))
	}
	return plan.SameWork(compile(a), compile(b))
}

// jobWork returns the parts of a job's spec that shape its output.
func jobWork(job *v1alpha1.BackgroundJob) v1alpha1.BackgroundJobSpec {
	spec := job.Spec
	return v1alpha1.BackgroundJobSpec{
		Command:            spec.Command,
		WorkspaceClaimName: spec.WorkspaceClaimName,
		Image:              spec.Image,
		Env:                spec.Env,
		EnvFrom:            spec.EnvFrom,
		Mounts:             spec.Mounts,
	}
}

// compile returns the plan of a workflow or a lone task, or nil if its spec is invalid.
func compile(root client.Object) (spec *plan.Spec) {
	switch root := root.(type) {
	case *v1alpha1.AgentWorkflow:
		spec, _ = speccheck.Workflow(root.Spec)
	case *v1alpha1.AgentTask:
		spec, _ = speccheck.Task(root.Spec)
	}
	return spec
}
