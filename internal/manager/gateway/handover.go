package gateway

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/protocol"
)

const (
	// modelHandOver and commandHandOver bound all the outputs that a task starts with.
	modelHandOver   = 128 << 10
	commandHandOver = 32 << 20
	// assignmentCopies allows for an assignment's texts and their JSON, in which a byte can take six.
	assignmentCopies = 8
	// resultBytes is the size of a result without its subject and output.
	resultBytes = 512
)

// handOver returns a lease's assignment with its models and the outputs of other tasks, once room has enough for them.
func (g *Gateway) handOver(
	ctx context.Context, room *memory.Reservation, lease, pod string,
) (*protocol.Assignment, error) {
	a, err := memory.Read(ctx, room, func() (*protocol.Assignment, int64, error) {
		a, err := g.assignment(ctx, lease, pod)
		if err != nil {
			return nil, 0, err
		}
		return a, memoryToHandOver(a), nil
	})
	if err != nil {
		return nil, err
	}
	return a, g.readOutputs(ctx, a)
}

// readOutputs shares a hand-over out among the results. For a model, all the items of a fan-out get one share.
func (g *Gateway) readOutputs(ctx context.Context, a *protocol.Assignment) error {
	results := resultsIn(a)
	var fanOuts []string
	if len(a.Agent.Command) == 0 {
		results, fanOuts = taskResultsIn(a), slices.Sorted(maps.Keys(a.Items))
	}
	each, left := outputLimits(a)
	for i, r := range results {
		share := min(each, left/(len(results)+len(fanOuts)-i))
		if err := g.readOutput(ctx, r, share); err != nil {
			return err
		}
		left -= len(r.Output)
	}
	for i, run := range fanOuts {
		used, err := g.fitItems(ctx, a.Items[run], left/(len(fanOuts)-i))
		if err != nil {
			return err
		}
		left -= used
	}
	return nil
}

// assignment returns all of a lease's assignment but the outputs of other tasks.
func (g *Gateway) assignment(ctx context.Context, id, pod string) (*protocol.Assignment, error) {
	lease, err := g.journal.Lease(ctx, id, pod)
	if err != nil {
		return nil, err
	}
	a := &lease.Assignment.Assignment
	a.Scope, a.Namespace = lease.Scope, lease.Assignment.Root.Namespace
	a.AgentTask = lease.Task
	if lease.Assignment.Root.Kind == v1alpha1.KindWorkflow {
		a.Workflow = lease.Assignment.Root.Name
	}
	if a.Push != nil {
		return a, g.completePush(ctx, lease, a)
	}
	if a.Merge != nil {
		return a, nil
	}
	if err := g.findCopy(ctx, a); err != nil {
		return nil, err
	}
	chain, err := g.models.Chain(ctx, lease.Assignment.Root.Namespace, lease.Assignment.Model)
	_, unusable := errors.AsType[*agentmodel.UnusableError](err)
	// A task can start without a fallback, and a command without any model.
	canStart := len(chain) > 0 || len(a.Agent.Command) > 0
	if err != nil && (!unusable || !canStart) {
		return nil, err
	}
	for _, m := range chain {
		a.Models = append(a.Models, protocol.Model{
			Name:            m.Name,
			API:             string(m.Spec.API),
			ID:              m.Spec.Model,
			ContextWindow:   m.Spec.ContextWindow,
			MaxOutputTokens: m.Spec.MaxOutputTokens,
			TextOnly:        m.Spec.TextOnly,
		})
	}
	return a, g.addCreated(ctx, a)
}

// addCreated puts after each blocker the tasks that it created, and adds the items of fan-outs.
func (g *Gateway) addCreated(ctx context.Context, a *protocol.Assignment) error {
	var upstream []protocol.Result
	for _, blocker := range a.Upstream {
		upstream = append(upstream, blocker)
		if blocker.RunID == "" || blocker.FanOut {
			continue
		}
		created, err := g.journal.Created(ctx, blocker.RunID)
		if err != nil {
			return err
		}
		for _, r := range created {
			r.Task = blocker.Task + "/" + r.Task
			upstream = append(upstream, r)
		}
	}
	a.Upstream = upstream
	return g.addItems(ctx, a)
}

// resultsIn returns an assignment's results, in the order in which they get their share of a hand-over.
func resultsIn(a *protocol.Assignment) []*protocol.Result {
	results := taskResultsIn(a)
	for _, run := range slices.Sorted(maps.Keys(a.Items)) {
		for i := range a.Items[run].Results {
			results = append(results, &a.Items[run].Results[i])
		}
	}
	return results
}

// taskResultsIn is resultsIn without the items of fan-outs.
func taskResultsIn(a *protocol.Assignment) []*protocol.Result {
	var results []*protocol.Result
	for _, list := range [][]protocol.Result{a.Feedback, a.Upstream} {
		for i := range list {
			results = append(results, &list[i])
		}
	}
	if a.Previous != nil {
		results = append(results, a.Previous)
	}
	return results
}

// outputLimits returns how many bytes a task starts with of each output, and of all together.
func outputLimits(a *protocol.Assignment) (each, all int) {
	if len(a.Agent.Command) > 0 {
		return protocol.MaxOutput, commandHandOver
	}
	if len(a.Models) > 0 && a.Models[0].ContextWindow > 0 {
		// At four bytes a token, this is about a quarter of the window.
		return outputPage, min(modelHandOver, int(a.Models[0].ContextWindow))
	}
	return outputPage, modelHandOver
}

func memoryToHandOver(a *protocol.Assignment) int64 {
	results := resultsIn(a)
	each, all := outputLimits(a)
	size := len(a.Description) + len(a.Agent.Instructions) + len(a.OutputSchema) + min(all, each*len(results))
	size += len(a.Item)
	for _, input := range a.Inputs {
		size += len(input)
	}
	for _, r := range results {
		size += resultBytes + len(r.Subject) + len(r.Item) + len(r.Output)
	}
	if a.Lineage != nil {
		size += resultBytes * (len(a.Lineage.Tasks) + len(a.Lineage.SiblingsWorked))
	}
	need := int64(assignmentCopies * size)
	if slices.ContainsFunc(results, func(r *protocol.Result) bool { return r.FailedRun != "" }) {
		need += memoryToReadPrinted
	}
	return need
}

// readHanded returns a page of a result that a lease was handed, or "" if it has none of that task. Any agent may
// read those.
func (g *Gateway) readHanded(
	ctx context.Context, lease journal.Lease, room *memory.Reservation, task string, at pageRange,
) (string, error) {
	whole, err := g.journal.Lease(ctx, lease.ID, lease.Pod)
	if err != nil {
		return "", err
	}
	a := &whole.Assignment.Assignment
	if err := g.addCreated(ctx, a); err != nil {
		return "", err
	}
	results := resultsIn(a)
	i := slices.IndexFunc(results, func(r *protocol.Result) bool { return r.Task == task })
	if i < 0 {
		return "", nil
	}

	result := *results[i]
	heading := fmt.Sprintf("Task %s ended with %s.\n", result.Task, result.Event)
	if items := a.Items[result.Run()]; items != nil && len(items.Results) > 0 {
		page, err := g.readItems(ctx, room, items.Results, at)
		return heading + "Each line is one result. Where one is cut, TaskOutput with its task reads all of it.\n" + page, err
	}
	if result.Item != "" && at.offset == 0 {
		heading += "Its item: " + result.Item + "\n"
	}
	page, err := g.readPage(ctx, room, result, at)
	return heading + page, err
}
