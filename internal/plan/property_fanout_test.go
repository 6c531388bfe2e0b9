package plan_test

import (
	"cmp"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/statelog"
)

// These are the promises about fan-outs and finally tasks.

func (s *sim) items(fanOut string) (items []*plan.Round) {
	for _, round := range s.state.Rounds {
		if round.IsItem() && round.Created.By == fanOut && !round.Retirement.Retired {
			items = append(items, round)
		}
	}
	return items
}

func (p *player) forEachOf(id string) *v1alpha1.ForEach {
	tasks := p.state.Spec.Tasks
	return tasks[slices.IndexFunc(tasks, func(task v1alpha1.WorkflowTask) bool { return string(task.Name) == id })].ForEach
}

func (p *player) checkItemStart(item *plan.Round) {
	fanOut, forEach := p.task(item.Created.By), p.forEachOf(item.Created.By)
	p.must(!fanOut.Attempt.Started.IsZero(), "%v started before its list was read", item.Key)
	underWay := 0
	for _, other := range p.items(fanOut.ID) {
		if other.Stage != statelog.StageNew && other.Stage != statelog.StageEnded {
			underWay++
		}
	}
	p.must(underWay <= int(cmp.Or(forEach.Parallelism, 10)), "%d items of %s are under way", underWay, fanOut.ID)
}

// checkFanOut is given one that has just completed. It must hand on one result for each entry of its list.
func (p *player) checkFanOut(fanOut *plan.Round) {
	if fanOut.Retirement.Retired {
		return
	}
	forEach := p.forEachOf(fanOut.ID)
	text := string(p.state.Spec.Inputs[forEach.Input])
	if forEach.Task != "" {
		text = p.outputs[p.task(string(forEach.Task)).Attempt.RunID]
	}
	list, err := plan.ParseList(text, "")
	p.must(err == nil, "%v completed without a list", fanOut.Key)

	var handedOn []string
	var failures int32
	for _, result := range p.created[fanOut.Attempt.RunID] {
		if result.Item == "" {
			continue
		}
		handedOn = append(handedOn, result.Item)
		completed := p.task(result.Task).Phase == v1alpha1.Completed
		marked := result.Event == v1alpha1.EventFailed || result.Event == v1alpha1.EventTimeout
		p.must(completed != marked, "%s is handed on as %q", result.Task, result.Event)
		if marked {
			failures++
		}
	}
	p.must(slices.Equal(handedOn, list), "%v hands on %v for the list %v", fanOut.Key, handedOn, list)
	p.must(failures <= forEach.MaxFailures, "%v completed with %d failures", fanOut.Key, failures)
}

// retry makes sure that a retry pays for no item again that has completed with its first outcome.
func (p *player) retry() {
	var kept []*plan.Round
	for _, round := range p.state.Rounds {
		passed := round.Phase == v1alpha1.Completed && round.Def != nil && plan.Passes(round.Def.Work, round.Result.Outcome)
		if round.IsItem() && !round.Retirement.Retired && passed && !round.Def.Finally {
			kept = append(kept, round)
		}
	}
	was := p.state.Scope
	p.request(v1alpha1.ActionRetry, "", 0)
	if was.Workspace.Gone || was.Firings != p.state.Scope.Firings {
		return // The files are made again, or a row has asked for rework.
	}
	for _, item := range kept {
		now := p.task(item.ID)
		p.must(now == nil || now.Key == item.Key, "%v had completed, and runs again", item.Key)
	}
}

// checkFinally makes sure that no finally task runs beside the work, and that the workflow ends after them all.
func (p *player) checkFinally() {
	scope := p.state.Scope
	var open *plan.Round
	for _, round := range p.state.Rounds {
		if !round.Retirement.Retired && !round.Def.Finally && !round.Phase.Ended() {
			open = round
		}
	}
	for _, round := range p.state.Rounds {
		if round.Retirement.Retired || !round.Def.Finally {
			continue
		}
		if open != nil {
			p.must(round.Attempt.Started.IsZero(), "%v has started, and %v has not ended", round.Key, open.Key)
		}
		if !scope.Phase.Ended() || scope.Invalid || round.Created != nil {
			continue
		}
		told := round.Lead.Ending.Phase
		failedSince := told == v1alpha1.Completed && p.state.Status.Reason == v1alpha1.ReasonFinallyFailed
		p.must(round.Attempt.Started.IsZero() || told == scope.Phase || failedSince,
			"%v was told %q, and the workflow is %s", round.Key, told, scope.Phase)
		mayBeSkipped := scope.Workspace.Gone || len(round.Def.BlockedBy) > 0
		p.must(round.Stage == statelog.StageEnded || mayBeSkipped, "the workflow ended without %v", round.Key)
	}
}
