package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// player makes the moves of one scope's agents, people and Pods.
type player struct {
	*sim
	t *rapid.T
	// stored is the last value in the log of each round, and number that of the last transition.
	stored map[statelog.Key]statelog.Round
	number int64

	// files are the writes that the workspace holds, and checkpoints the copies of them.
	files       map[write]bool
	checkpoints map[string]map[write]bool
	// turns counts the turns of each run, writes lists what each has written, and saving has its checkpoint under way.
	turns  map[string]int32
	writes map[string][]write
	saving map[string]func()
	// workspace is the last value in the log, and lost are the writes that moves have left behind.
	workspace  statelog.Workspace
	lost       map[write]bool
	storeFails bool
}

// write is what one turn of a run has done to the files.
type write struct {
	run  string
	turn int32
}

func newPlayer(t *rapid.T) *player {
	p := &player{t: t, stored: map[statelog.Key]statelog.Round{}, files: map[write]bool{},
		checkpoints: map[string]map[write]bool{}, turns: map[string]int32{}, writes: map[string][]write{},
		saving: map[string]func(){}, lost: map[write]bool{}}
	p.sim = newSim(NewGomega(func(message string, _ ...int) { t.Fatalf("%s\nphases: %s", message, p.phases()) }))
	p.check = p.checkPromises
	return p
}

// some returns one of the current rounds that meet a condition, or nil.
func (p *player) some(condition func(*plan.Round) bool) *plan.Round {
	var ids []string
	for _, round := range p.state.Rounds {
		if !round.Retirement.Retired && condition(round) {
			ids = append(ids, round.ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	return p.task(pick(p.t, "round", ids...))
}

func onRunner(round *plan.Round) bool { return round.Attempt.Lease.ID != "" }
func anyRound(*plan.Round) bool       { return true }

// work lets an agent make a turn, or complete the checkpoint of its last one.
func (p *player) work() {
	if p.restore() {
		return
	}
	round := p.some(onRunner)
	if round == nil || p.completeSaving(round) {
		return
	}
	run := round.Attempt.RunID
	p.saveLast(round) // A runner that resumes saves the last turn's files before it acts on the next reply.
	turn, begun := p.turns[run]
	switch {
	case begun:
		turn++
	case round.Lead.From != nil && round.Lead.From.Turn > 0:
		turn = round.Lead.From.Turn - 1
	case round.Lead.From != nil:
		turn = p.turns[round.Lead.From.RunID]
	}
	p.turns[run] = turn
	if begun && round.Def.Agent.WritesFiles {
		p.write(round.ID, turn)
		p.files[write{run, turn}] = true
		p.writes[run] = append(p.writes[run], write{run, turn})
	}
	id := p.checkpoint()
	p.saving[round.Attempt.Lease.ID] = p.beginSaving(round.ID, turn, id)
	if chance(p.t, "saved at once", 2) {
		p.completeSaving(round)
	}
}

// completeSaving comes before all else that a runner does. One that has lost its lease saves the files anew.
func (p *player) completeSaving(round *plan.Round) (completed bool) {
	complete, saving := p.saving[round.Attempt.Lease.ID]
	delete(p.saving, round.Attempt.Lease.ID)
	if saving {
		complete()
	}
	return saving
}

func (p *player) saveLast(round *plan.Round) {
	turn, begun := p.turns[round.Attempt.RunID]
	saved := slices.ContainsFunc(p.world.Past.Marks, func(mark plan.Mark) bool {
		return mark.Run == round.Attempt.RunID && mark.Turn == turn
	})
	// Only a runner that uses no files can have a lease while a new volume is empty, and it cannot save that.
	if !p.completeSaving(round) && begun && !saved && !p.state.Scope.Workspace.Preparing {
		p.save(round.ID, turn, p.checkpoint())
	}
}

// restore does the work of the Pod that prepares the workspace, if one is wanted.
func (p *player) restore() bool {
	workspace := p.state.Scope.Workspace
	if workspace.Preparing {
		p.files = map[write]bool{}
		maps.Copy(p.files, p.checkpoints[workspace.Checkpoint])
		p.prepared()
	}
	return workspace.Preparing
}

// endSomething lets an agent end, a person answer or a backoff pass, and reports whether any could.
func (p *player) endSomething() bool {
	if p.restore() {
		return true
	}
	round := p.some(func(round *plan.Round) bool {
		backingOff := round.Stage == statelog.StageBackingOff && round.Status.Reason == v1alpha1.ReasonRetrying
		return onRunner(round) || round.Phase == v1alpha1.WaitingInput || backingOff
	})
	if round == nil {
		return false
	}
	outcomes := round.Def.Outcomes
	if question := round.Questions.Open; question != nil {
		outcomes = question.Outcomes
	}
	outcome := ""
	if len(outcomes) > 0 {
		outcome = pick(p.t, "outcome", outcomes...)
	}
	switch {
	case round.Questions.Open != nil:
		p.answer(round.ID, v1alpha1.Answer{Question: round.Questions.Open.ID, Outcome: outcome, Text: someList(p.t)})
	case !onRunner(round):
		p.wait(round.Attempt.Retry.At.Sub(p.world.Now))
	case chance(p.t, "fails", 5):
		p.saveLast(round)
		p.fail(round.ID)
	default:
		p.saveLast(round)
		p.ask(round.ID, protocol.Request{Finish: &protocol.Finish{Outcome: outcome, Output: someList(p.t)}})
	}
	return true
}

func (p *player) runToEnd() {
	p.world.Suspend, p.world.Overspent = false, ""
	for key, object := range p.objects {
		object.Suspend = false
		p.objects[key] = object
	}
	p.settle()
	for steps := 0; !p.state.Scope.Phase.Ended(); steps++ {
		p.Expect(steps).To(BeNumerically("<", 2000), "the scope must end")
		p.Expect(p.endSomething()).To(BeTrue(), "a scope that has not ended must have something to do")
	}
	p.Expect(p.world.Inbox).To(BeEmpty(), "every request must be answered")
	for _, round := range p.state.Rounds {
		p.Expect(round.Phase.Ended()).To(BeTrue(), "%v has not ended with its scope", round.Key)
	}
}

// sendAnything has a Pod's shell send up to as many requests at once as the gateway lets it have open.
func (p *player) sendAnything() {
	round := p.some(onRunner)
	if round == nil {
		return
	}
	p.saveLast(round)
	for range rapid.IntRange(1, 8).Draw(p.t, "requests") {
		var request protocol.Request
		for range pick(p.t, "fields", 1, 1, 1, 2, 0) {
			p.setField(&request)
		}
		p.file(round.ID, request)
	}
	p.settle()
}

func (p *player) setField(request *protocol.Request) {
	task := func() string {
		rounds := p.state.Rounds
		round := rounds[len(rounds)-1-rapid.IntRange(0, len(rounds)-1).Draw(p.t, "other")]
		return pick(p.t, "named by", round.ID, round.ID, round.Name, "", "nobody")
	}
	fields := []func(){
		func() {
			subject, agent := pick(p.t, "subject", "x", "y", "z", ""), pick(p.t, "agent", "", "", "a")
			request.TaskCreate = &protocol.TaskCreate{Subject: subject, Agent: agent}
		},
		func() {
			status := pick(p.t, "status", "in_progress", "completed", "deleted", "pending", "", "odd")
			request.TaskUpdate = &protocol.TaskUpdate{TaskID: task(), Status: status, Owner: pick(p.t, "owner", nil, new("self"), new(""))}
		},
		func() { request.TaskUpdate = &protocol.TaskUpdate{TaskID: task(), AddBlockedBy: []string{task()}} },
		func() {
			request.TaskOutput = &protocol.TaskOutput{TaskID: task(), Timeout: pick[int64](p.t, "timeout", 0, 5, -1, 1<<62)}
		},
		func() { request.TaskCreate = &protocol.TaskCreate{Subject: fmt.Sprint(p.asked)} },
		func() {
			request.TaskUpdate = &protocol.TaskUpdate{TaskID: task(), AddBlocks: []string{task()}, Subject: "New"}
		},
		func() { request.TaskStop = &protocol.TaskStop{TaskID: task()} },
		func() { request.TaskGet = &protocol.TaskGet{TaskID: task()} },
		func() { request.TaskList = &protocol.TaskList{} },
		func() { request.AskUser = &protocol.AskUser{Question: "Well?"} },
		func() { request.Approval = &protocol.ToolCall{Name: "Bash"} },
		func() { request.Budget = true },
		func() { request.Finish = &protocol.Finish{Outcome: pick(p.t, "outcome", "", "good", "failed")} },
		func() {
			reason := pick(p.t, "reason", v1alpha1.ReasonOnDemand, v1alpha1.ReasonStopped, v1alpha1.ReasonEndedByTransition, "")
			request.Fail = &protocol.Fail{Reason: reason, Final: chance(p.t, "final", 2), Transient: chance(p.t, "transient", 2)}
		},
	}
	fields[rapid.IntRange(0, len(fields)-1).Draw(p.t, "field")]()
}

func (p *player) rewind() {
	if round := p.some(anyRound); round != nil {
		p.send(v1alpha1.Request{Action: v1alpha1.ActionRewind, Task: round.ID,
			Round: pick[int32](p.t, "round number", 0, 0, 1, 2), Turn: pick[int32](p.t, "turn", 0, 0, 1, 2, 3)})
	}
}

func (p *player) disturb() {
	switch pick(p.t, "disturbance", "retry", "lose", "suspend", "cancel", "time", "budget", "cancel one", "suspend one", "volume", "tell") {
	case "retry":
		p.retry()
	case "tell":
		if round := p.some(anyRound); round != nil {
			p.tell(round.ID, "More.")
		}
	case "lose":
		p.world.Runners[0].UID += "'"
	case "suspend":
		p.world.Suspend = !p.world.Suspend
	case "cancel":
		p.world.Cancel = true
		p.settle()
		p.world.Cancel = false
	case "time":
		p.wait(pick(p.t, "time", time.Minute, 2*time.Hour))
	case "budget":
		p.world.Overspent = pick(p.t, "overspent", "", "it is spent")
	case "cancel one":
		if round := p.some(func(round *plan.Round) bool { return !round.Applied() }); round != nil {
			p.edit(round.ID, func(object *plan.Object) { object.Cancel = true })
		}
	case "suspend one":
		if round := p.some(func(round *plan.Round) bool { return !round.Applied() }); round != nil {
			p.edit(round.ID, func(object *plan.Object) { object.Suspend = !object.Suspend })
		}
	case "volume":
		p.disturbVolume()
	}
	p.settle()
}
