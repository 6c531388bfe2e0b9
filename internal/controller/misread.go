package controller

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/internal/misread"
	"belay.dev/belay/internal/plan"
)

// misreadCheck is what is known of the text that YAML has changed in a workflow or a lone task. It outlasts a quiet
// time, since it tells the faults of an edit from those that were there before.
type misreadCheck struct {
	// generation and lastApplied say which version of the object was checked. Adding ", then fix it" to a description
	// in braces changes only the annotation.
	generation  int64
	lastApplied string
	// resourceVersion tells of any change. Mending a server-side apply may change neither of the two above.
	resourceVersion string
	// accepted are the faults that the work had already started with. Refusing those would void it.
	accepted misread.Faults
	refused  misread.Faults
}

// update checks the root again if it has changed. The spec is the root's, or nil if that is invalid.
func (c *misreadCheck) update(ctx context.Context, p *pass, state *plan.State, spec *plan.Spec) error {
	next := misreadCheck{
		generation:      p.root.GetGeneration(),
		lastApplied:     p.root.GetAnnotations()[corev1.LastAppliedConfigAnnotation],
		resourceVersion: p.root.GetResourceVersion(),
	}
	edited := c.generation != next.generation || c.lastApplied != next.lastApplied
	if edited || len(c.refused) > 0 && c.resourceVersion != next.resourceVersion {
		faults, err := misread.Fetch(ctx, p.Live, p.root.Object)
		if err != nil {
			return err
		}
		// When this manager first sees an object, its faults are part of work that has started if the journal has
		// the same work, and the last manager has not refused it.
		started := c.generation == 0 && plan.SameWork(state.Spec, spec) && !state.Scope.Invalid
		for _, fault := range faults {
			if started || slices.Contains(c.accepted, fault) {
				next.accepted = append(next.accepted, fault)
			} else {
				next.refused = append(next.refused, fault)
			}
		}
		*c = next
	}
	if len(c.refused) > 0 {
		p.wakeIn(5 * time.Second) // No watch reports a change of the applied fields alone.
	}
	return nil
}
