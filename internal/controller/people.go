package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	strictjson "sigs.k8s.io/json"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
)

// policyPoll is how often a scope with approvers looks for a policy that was missing.
const policyPoll = 5 * time.Second

// peopleReader is the part that reads what people have told the scope, and who has done what.
type peopleReader struct {
	// policy was found out at a time, when these names were yet to be acted on.
	policy plan.Policy
	at     time.Time
	names  []string
}

func (r *peopleReader) observe(ctx context.Context, p *pass, state *plan.State, world *plan.World) error {
	world.Tells = readTells(p.root, state.People().LastTell())
	world.Names.Start = v1alpha1.Starter(p.root)
	if world.Cancel {
		world.Names.Cancel = v1alpha1.Canceller(p.root)
	}
	if world.Request != nil {
		world.Names.Request = v1alpha1.Annotator(p.root, v1alpha1.AnnotationRequest, v1alpha1.AnnotationRequestedBy)
	}
	if world.RequestEndsHold && world.Names.Request != "" {
		// The work of a restored object is started by whoever lets it run.
		world.Names.Start = world.Names.Request
	}

	names := state.NamesToCheck(*world)
	hasNews := len(names) > 0 && !slices.Equal(names, r.names)
	needsPolicy := r.policy != plan.PolicyInForce && !state.Scope.Phase.Ended() &&
		(state.Spec.HasApprovers() || world.Spec.HasApprovers())
	if hasNews || needsPolicy && p.now.Sub(r.at) >= policyPoll {
		policy, err := probePolicy(ctx, p)
		if err != nil {
			return err
		}
		r.policy, r.at = policy, p.now
	}
	r.names = names
	if needsPolicy && r.policy == plan.PolicyMissing {
		p.wakeAt(r.at.Add(policyPoll))
	}
	world.Names.Policy = r.policy
	return nil
}

// probePolicy finds out whether names are checked, by a dry run of writing one that is not the manager's. Reading
// the policy would not show whether its binding denies, and whether it applies to this namespace.
func probePolicy(ctx context.Context, p *pass) (plan.Policy, error) {
	signature := v1alpha1.Person{Name: "belay.dev/probe"}.Sign("")
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.AnnotationAnsweredBy, signature)
	object, _ := p.root.DeepCopyObject().(client.Object)
	err := p.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch), client.DryRunAll)
	isRefusal := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
	switch {
	case isRefusal && strings.Contains(err.Error(), "'"+v1alpha1.NamesPolicy+"'"):
		return plan.PolicyInForce, nil
	case isRefusal || err == nil:
		return plan.PolicyMissing, nil
	}
	return plan.PolicyUnknown, fmt.Errorf("finding out whether names are checked: %w", err)
}

// checkedCanceller returns " by" and a name for a root that the journal does not know, if its cancel is signed.
func checkedCanceller(ctx context.Context, p *pass) (string, error) {
	name := v1alpha1.Canceller(p.root)
	if name == "" || !p.root.controls().Cancel {
		return "", nil
	}
	policy, err := probePolicy(ctx, p)
	if policy != plan.PolicyInForce {
		return "", err
	}
	return " by " + name, nil
}

// readTells returns the root's Tells after a number. One that cannot be read has no text, and so is refused.
func readTells(r root, after int32) (tells []plan.Tell) {
	annotations := r.GetAnnotations()
	for _, number := range v1alpha1.TellNumbers(annotations) {
		if number <= after {
			continue
		}
		key, signatureKey := v1alpha1.TellKeys(number)
		tell := plan.Tell{Number: number, By: v1alpha1.Annotator(r, key, signatureKey)}
		unknownKeys, err := strictjson.UnmarshalStrict([]byte(annotations[key]), &tell.Tell)
		if err != nil || len(unknownKeys) > 0 {
			tell.Text = ""
		}
		tells = append(tells, tell)
	}
	return tells
}

// questionOf returns a round's open question as status shows it, or nil.
func questionOf(view taskView) *v1alpha1.Question {
	if view.round.Questions.Open == nil {
		return nil
	}
	question := *view.round.Questions.Open
	question.Approvers = view.def.ApproverLists()
	return &question
}
