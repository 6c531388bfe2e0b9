package controller

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/internal/misread"
	"belay.dev/belay/internal/plan"
)

// misreadCheck is what is known of the text that YAML has changed in a workflow or a lone task.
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

// rejectMisread makes a spec invalid if YAML has changed its text.
func (p *pass) rejectMisread(ctx context.Context) error {
	check := &p.misreadCheck
	generation := p.root.GetGeneration()
	lastApplied := p.root.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
	version := p.root.GetResourceVersion()
	edited := check.generation != generation || check.lastApplied != lastApplied
	if edited || len(check.refused) > 0 && check.resourceVersion != version {
		faults, err := misread.Fetch(ctx, p.Live, p.root.Object)
		if err != nil {
			return err
		}
		next := misreadCheck{generation: generation, lastApplied: lastApplied, resourceVersion: version}
		for _, fault := range faults {
			if p.accepts(fault) {
				next.accepted = append(next.accepted, fault)
			} else {
				next.refused = append(next.refused, fault)
			}
		}
		*check = next
	}
	if err := check.refused.Err(); err != nil {
		p.reject(err)
		p.wakeIn(5 * time.Second) // No watch reports a change of the applied fields alone.
	}
	return nil
}

// accepts reports whether a fault is part of work that has started. When this manager first sees an object, that
// holds if the journal has the same work, unless the last manager has refused the fault.
func (p *pass) accepts(fault misread.Fault) bool {
	if p.misreadCheck.generation != 0 {
		return slices.Contains(p.misreadCheck.accepted, fault)
	}
	return plan.SameWork(p.state.Spec, p.spec) && !strings.Contains(p.root.progress().Message, string(fault))
}
