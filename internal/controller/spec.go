package controller

import (
	"cmp"
	"context"

	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/speccheck"
)

// specReader is the part that reads what the user wants of the scope.
type specReader struct {
	// One of spec and invalid is set for the root's generation.
	generation int64
	spec       *plan.Spec
	invalid    error
	misreads   *misreadCheck
}

func (r *specReader) observe(ctx context.Context, p *pass, state *plan.State, world *plan.World) error {
	if r.generation != p.root.GetGeneration() {
		r.generation = p.root.GetGeneration()
		r.compile(p.root, state)
	}
	controls := p.root.controls()
	world.Suspend, world.Cancel, world.Request = controls.Suspend, controls.Cancel, p.root.request()
	world.Spec = r.spec

	if err := r.misreads.update(ctx, p, state, r.spec); err != nil {
		return err
	}
	reject(world, cmp.Or(r.invalid, r.misreads.refused.Err(), state.CheckEdit(r.spec)))
	// Once a spec is in use, a model that loses its prices makes tasks wait. It must not void their results.
	if world.Spec != nil && world.Spec != state.Spec {
		for _, agent := range world.Spec.Spec.Agents {
			reject(world, unpriced(ctx, p, world.Spec.Agents[string(agent.Name)]))
		}
	}
	return nil
}

func (r *specReader) compile(root root, state *plan.State) {
	source := root.source()
	r.spec, r.invalid = state.Accepted(source), nil
	if r.spec == nil {
		r.spec, r.invalid = speccheck.Compile(source)
	}
	if err := state.CheckApprovers(r.spec); err != nil {
		r.spec, r.invalid = nil, err
	}
}

// reject makes the spec invalid, unless the error is nil or the spec is so already.
func reject(world *plan.World, err error) {
	if err != nil && world.Invalid == nil {
		world.Spec, world.Invalid = nil, err
	}
}

// unpriced returns an error if the scope has a cost budget, and a model of the agent has no prices.
func unpriced(ctx context.Context, p *pass, agent *plan.Agent) error {
	budget := p.root.controls().Budget
	if budget.Cost == "" {
		return nil
	}
	// A model that cannot be read is reported with its pool.
	chain, _ := p.Models.Chain(ctx, p.root.GetNamespace(), agent.ModelName())
	for _, model := range chain {
		if err := model.Unpriced(budget); err != nil {
			return err
		}
	}
	return nil
}
