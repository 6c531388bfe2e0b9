package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
)

// seeds is how many random workflows are played. A failure names its seed.
const seeds = 1500

var _ = It("keeps its promises over random graphs, tables, outcomes, edits and rewinds", func() {
	seen := map[string]int{}
	for seed := range uint64(seeds) {
		g := &game{rng: rand.New(rand.NewPCG(seed, 0))}
		g.sim = newSim(NewGomega(func(message string, skip ...int) {
			Fail(fmt.Sprintf("seed %d: %s\nspec: %s\nmoves: %v\nphases: %s", seed, message, asJSON(g.spec), g.moves, g.phases()), slices.Max(append(skip, 0))+1)
		}))
		g.play()
		seen[g.root()]++
		for _, note := range g.notes {
			seen[note.Reason]++
		}
	}
	// The games must reach the corners that the promises are about.
	for _, corner := range []string{"Completed", "Failed TaskFailed", "Failed LoopLimitExceeded", "Failed UnhandledOutcome",
		"Completed EndedByTransition", "Skipped", "Rewound", "Retrying", "Resumed", "Suspended", "WaitingInput"} {
		Expect(seen).To(HaveKey(corner))
	}
})

type game struct {
	*sim
	rng   *rand.Rand
	spec  v1alpha1.AgentWorkflowSpec
	moves []string
}

func pick[T any](g *game, from ...T) T { return from[g.rng.IntN(len(from))] }

func (g *game) chance(oneIn int) bool { return g.rng.IntN(oneIn) == 0 }

func (g *game) play() {
	g.check = g.invariants
	g.edit(func() {
		g.spec = parse(`agents: [{name: a, tools: [TaskCreate, AskUser]}, {name: b, tools: [TaskCreate, AskUser, Write]}]`)
		g.spec.Parallelism = pick[int32](g, 1, 2, 10)
		for range 1 + g.rng.IntN(7) {
			g.addTask()
		}
		for range g.rng.IntN(5) {
			g.addRow()
		}
	})
	for range g.rng.IntN(40) {
		if g.chance(3) {
			g.disturb()
		} else {
			g.work(true)
		}
	}
	g.world.Suspend = false
	g.settle()
	// Left alone with agents that finish and people who answer, every workflow ends.
	for steps := 0; !g.state.Root.Phase.Ended(); steps++ {
		g.Expect(steps).To(BeNumerically("<", 2000), "the workflow must end")
		g.Expect(g.work(false)).To(BeTrue(), "a workflow that has not ended must have something to do")
	}
	for _, t := range g.state.Tasks {
		g.Expect(t.Phase.Ended()).To(BeTrue(), "%v has not ended with its workflow", t.Key)
	}
}

// edit changes the spec until it is valid.
func (g *game) edit(change func()) {
	for was := g.spec; ; {
		g.spec = *was.DeepCopy()
		change()
		if _, err := plan.ForWorkflow(g.spec); err == nil && len(g.spec.Tasks) > 0 {
			g.apply(*g.spec.DeepCopy())
			return
		}
		if len(was.Tasks) > 0 && g.chance(10) {
			g.spec = was
			return
		}
	}
}

func (g *game) addTask() {
	task := v1alpha1.WorkflowTask{Name: v1alpha1.Name(fmt.Sprint("t", g.rng.IntN(12))), OnDemand: g.chance(6),
		Work: v1alpha1.Work{Description: "Do it.", Human: g.chance(7)}}
	if !task.Human {
		task.Agent, task.Retries = pick(g, g.spec.Agents...).Name, pick[int32](g, 0, 0, 1)
	}
	if g.chance(3) {
		task.Outcomes = []string{"good", "bad"}
	}
	for _, other := range g.spec.Tasks {
		if g.chance(3) {
			task.BlockedBy = append(task.BlockedBy, other.Name)
		}
	}
	g.spec.Tasks = append(g.spec.Tasks, task)
}

func (g *game) addRow() {
	row := v1alpha1.Transition{From: pick(g, string(pick(g, g.spec.Tasks...).Name), string(pick(g, g.spec.Tasks...).Name), "*"),
		Event: pick(g, "bad", "bad", "good", "done", "failed", "timeout", "rejected"), To: pick(g, g.spec.Tasks...).Name, Limit: pick[int32](g, 1, 2)}
	if g.chance(6) {
		row.To, row.Limit, row.End = "", 0, pick(g, "Completed", "Failed")
	}
	g.spec.Transitions = append(g.spec.Transitions, row)
}

func (g *game) log(move ...string) { g.moves = append(g.moves, fmt.Sprint(move)) }

func (g *game) disturb() {
	i := g.rng.IntN(len(g.spec.Tasks))
	name := string(g.spec.Tasks[i].Name)
	move := pick(g, "describe", "add", "remove", "rename", "edge", "row", "inputs", "rewind", "rewind", "turn", "retry", "suspend", "cancel", "lose", "time", "volume")
	g.log(move, name)
	switch move {
	case "describe":
		g.edit(func() { g.spec.Tasks[i].Description += "!" })
	case "add":
		g.edit(g.addTask)
	case "remove":
		g.edit(func() { g.spec.Tasks = slices.Delete(g.spec.Tasks, i, i+1) })
	case "rename":
		g.edit(func() {
			old := g.spec.Agents[0].Name
			g.spec.Agents[0].Name += "x"
			for i, task := range g.spec.Tasks {
				if task.Agent == old {
					g.spec.Tasks[i].Agent += "x"
				}
			}
		})
	case "edge":
		g.edit(func() { g.spec.Tasks[i].BlockedBy = []v1alpha1.Name{pick(g, g.spec.Tasks...).Name} })
	case "row":
		g.edit(g.addRow)
	case "inputs":
		g.edit(func() { g.spec.Inputs = map[string]v1alpha1.Text{"n": v1alpha1.Text(fmt.Sprint(len(g.moves)))} })
	case "rewind":
		g.request(v1alpha1.ActionRewind, name, 0)
	case "turn":
		g.request(v1alpha1.ActionRewind, name, 1+g.rng.Int32N(3))
	case "retry":
		g.request(v1alpha1.ActionRetry, "", 0)
	case "suspend":
		g.world.Suspend = !g.world.Suspend
	case "cancel":
		g.world.Cancel = true
		g.settle()
		g.world.Cancel = false
	case "lose":
		g.world.Runners[0].UID += "'"
	case "time":
		g.wait(pick(g, time.Minute, 2*time.Hour))
	case "volume":
		if g.chance(3) {
			g.world.Workspace.UID += "'"
		}
	}
	g.settle()
}

// work lets one agent or person act, and reports whether any could.
func (g *game) work(plans bool) bool {
	if g.state.Root.Workspace.Preparing {
		g.world.Workspace.Prepared = true
		g.settle()
		g.world.Workspace.Prepared = false
		return true
	}
	var able []*plan.Task
	for _, t := range g.state.Tasks {
		if t.Lease.ID != "" || t.Phase == v1alpha1.WaitingInput || t.Phase == v1alpha1.Pending && t.RetryAt.After(g.world.Now) {
			able = append(able, t)
		}
	}
	if len(able) == 0 {
		return false
	}
	t := pick(g, able...)
	if t.Lease.ID != "" { // a turn has passed
		turn := int32(len(slices.DeleteFunc(slices.Clone(g.world.Marks), func(m plan.Mark) bool { return m.Run != t.RunID })) / 2)
		g.world.Now = g.world.Now.Add(time.Second)
		g.world.Marks = append(g.world.Marks, plan.Mark{Run: t.RunID, Time: g.world.Now, Turn: turn},
			plan.Mark{Run: t.RunID, Time: g.world.Now, Turn: turn, Checkpoint: "files"})
	}
	outcome := ""
	if t.Question != nil && len(t.Question.Outcomes) > 0 {
		outcome = pick(g, t.Question.Outcomes...)
	} else if len(t.Def.Outcomes) > 0 {
		outcome = pick(g, t.Def.Outcomes...)
	}
	switch {
	case t.Question != nil:
		g.log("answer", t.ID, outcome)
		g.answer(t.ID, v1alpha1.Answer{Question: t.Question.ID, Outcome: outcome, Text: "yes"})
	case t.Lease.ID == "":
		g.wait(time.Minute)
	case plans && g.chance(2):
		g.useTool(t)
	case g.chance(6):
		g.log("fail", t.ID)
		g.fail(t.ID)
	default:
		g.log("finish", t.ID, outcome)
		g.finish(t.ID + ":" + outcome)
	}
	return true
}

func (g *game) useTool(t *plan.Task) {
	other := func() string { return pick(g, g.state.Tasks[len(g.state.Tasks)/2:]...).ID }
	create := protocol.Request{TaskCreate: &protocol.TaskCreate{Subject: fmt.Sprint(len(g.moves))}}
	request := pick(g, create, create, create,
		protocol.Request{TaskUpdate: &protocol.TaskUpdate{TaskID: other(), AddBlockedBy: []string{other()}}},
		protocol.Request{TaskUpdate: &protocol.TaskUpdate{TaskID: other(), Status: pick(g, "in_progress", "completed", "deleted", "pending")}},
		protocol.Request{TaskUpdate: &protocol.TaskUpdate{TaskID: other(), Owner: new("self")}},
		protocol.Request{TaskOutput: &protocol.TaskOutput{TaskID: other()}},
		protocol.Request{TaskStop: &protocol.TaskStop{TaskID: other()}},
		protocol.Request{AskUser: &protocol.AskUser{Question: "Well?"}})
	g.log(t.ID, asJSON(request))
	g.ask(t.ID, request)
}

func (g *game) invariants(d plan.Decision) {
	for _, t := range d.Changed {
		if !t.Saved.Ended.IsZero() {
			g.Expect([]string{string(t.Phase), t.Outcome, t.Output}).To(Equal([]string{string(t.Saved.Phase), t.Saved.Outcome, t.Saved.Output}),
				"%v had ended", t.Key)
		}
		if t.Saved.Started.IsZero() && !t.Started.IsZero() && t.Retired.IsZero() {
			for _, b := range g.state.Blockers(t) {
				g.Expect(b.Phase.Ended()).To(BeTrue(), "%v started before its blocker %v", t.Key, b.Key)
				g.Expect(b.Passed || b.Fired != nil || b.Phase == v1alpha1.Skipped).To(BeTrue(), "%v started after %v stopped it", t.Key, b.Key)
			}
			g.Expect(!t.Def.OnDemand || t.Lead != nil && len(t.Lead.SentBy) > 0).To(BeTrue(), "%v ran though nothing led to it", t.Key)
		}
	}
	leased := 0
	for _, t := range g.state.Tasks {
		if t.Lease.ID != "" {
			leased++
			g.Expect(t.Phase).To(Equal(v1alpha1.Running))
			g.Expect(t.Retired).To(BeZero())
		}
		if g.state.Root.Phase == v1alpha1.Completed && t.Retired.IsZero() && t.Round > 1 && t.Reason == "EndedByTransition" {
			g.Expect(t.Born).To(BeTemporally("<=", g.lastEnd()), "%v was asked for, and never ran", t.Key)
		}
		// A failure does not stand where the table says, of that very task, that it ends the workflow well.
		declared := t
		for declared != nil && declared.Created != nil {
			declared = g.task(declared.Created.By)
		}
		handled := declared != nil && declared.Fired != nil && declared.Fired.End == "Completed"
		if g.state.Root.Phase == v1alpha1.Completed && t.Retired.IsZero() && !handled {
			g.Expect(t.Phase).NotTo(Equal(v1alpha1.Failed), "the workflow completed though %v has failed", t.Key)
		}
	}
	g.Expect(leased).To(BeNumerically("<=", g.spec.Parallelism))
}

func (g *game) lastEnd() (last time.Time) {
	for _, t := range g.state.Tasks {
		if t.Fired != nil && t.Fired.End != "" && t.Fired.At.After(last) {
			last = t.Fired.At
		}
	}
	return last
}
