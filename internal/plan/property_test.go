package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/speccheck"
	"belay.dev/belay/internal/statelog"
)

// batches times rapid's hundred games are played. A failure prints the smallest game that shows it, and its seed.
const batches = 10

var _ = It("keeps its promises over random graphs, rows, requests, clocks, edits and rewinds", func() {
	seen := map[string]bool{}
	for range batches {
		rapid.Check(GinkgoTB(), func(t *rapid.T) {
			g := newGame(t)
			g.play()
			seen[g.workflow.root()] = true
			for _, round := range g.workflow.state.Rounds {
				seen[round.End.Reason] = true
			}
			for _, event := range slices.Concat(g.workflow.told, g.lone.told) {
				seen[event.Reason] = true
			}
		})
	}
	// The games must reach the corners that the promises are about.
	Expect(slices.Collect(maps.Keys(seen))).To(ContainElements("Completed", "Failed TaskFailed", "Failed UnhandledOutcome",
		"Skipped", "Rewound", "Retrying", "Resumed", "Suspended", "WaitingInput",
		"Failed FinallyFailed", "ItemsFailed",
		"WorkspaceMoved", "WorkspaceKept", "WorkspaceReleased"))
})

// game is a workflow and a lone task, which may be blocked by one of the workflow's tasks.
type game struct {
	*rapid.T
	workflow, lone *player
	spec           v1alpha1.AgentWorkflowSpec
	loneSpec       v1alpha1.AgentTaskSpec
	// edits makes each edit differ from the last.
	edits int
}

func pick[T any](t *rapid.T, label string, from ...T) T {
	return rapid.SampledFrom(from).Draw(t, label)
}

func chance(t *rapid.T, label string, oneIn int) bool {
	return rapid.IntRange(1, oneIn).Draw(t, label) == oneIn
}

func newGame(t *rapid.T) *game {
	g := &game{T: t, workflow: newPlayer(t), lone: newPlayer(t)}
	g.spec = parse(`agents: [{name: a, tools: [TaskCreate, AskUser]}, {name: b, tools: [TaskCreate, AskUser, Write]}]`)
	g.spec.Parallelism = pick[int32](t, "parallelism", 10, 2, 1)
	g.spec.Tasks = []v1alpha1.WorkflowTask{{Name: "t0", Agent: "b", Description: "Do it."}}
	for range rapid.IntRange(0, 6).Draw(t, "tasks") {
		g.change(g.addTask)
	}
	g.spec.Inputs = map[string]v1alpha1.Text{"list": v1alpha1.Text(someList(t))}
	g.spec.Timeout = pick[v1alpha1.Duration](t, "timeout", "", "", "", "3h")
	for range rapid.IntRange(0, 2).Draw(t, "fan-outs") {
		g.change(g.toggleForEach)
	}
	for range rapid.IntRange(0, 2).Draw(t, "finally tasks") {
		g.change(g.addFinally)
	}
	for range rapid.IntRange(0, 4).Draw(t, "rows") {
		g.change(g.addRow)
	}
	g.workflow.apply(*g.spec.DeepCopy())

	g.loneSpec.Human = chance(t, "lone is human", 4)
	if !g.loneSpec.Human {
		g.loneSpec.Agent = g.spec.Agents[1].Agent.DeepCopy()
		g.loneSpec.Agent.TasksPerPod = 256
	}
	if chance(t, "lone is blocked", 2) {
		g.loneSpec.BlockedBy = []string{string(g.someTask().Name)}
	}
	g.lone.applyLone(g.loneSpec)
	return g
}

func (g *game) play() {
	g.Repeat(map[string]func(*rapid.T){
		"work":         func(*rapid.T) { g.somePlayer().work() },
		"more work":    func(*rapid.T) { g.workflow.work() },
		"end a task":   func(*rapid.T) { g.workflow.endSomething() },
		"send":         func(*rapid.T) { g.somePlayer().sendAnything() },
		"disturb":      func(*rapid.T) { g.somePlayer().disturb() },
		"move":         func(*rapid.T) { g.workflow.disturbVolume() },
		"rewind":       func(*rapid.T) { g.somePlayer().rewind() },
		"edit":         func(*rapid.T) { g.edit() },
		"skew a clock": func(*rapid.T) { g.somePlayer().wait(pick(g.T, "skew", -20*time.Millisecond, -time.Hour)) },
		"":             func(*rapid.T) { g.showBlocker() },
	})
	// Left alone with agents that finish and people who answer, everything ends.
	g.workflow.runToEnd()
	g.showBlocker()
	g.lone.runToEnd()
}

func (g *game) somePlayer() *player {
	if chance(g.T, "the lone task", 4) {
		return g.lone
	}
	return g.workflow
}

func (g *game) someTask() *v1alpha1.WorkflowTask {
	return &g.spec.Tasks[rapid.IntRange(0, len(g.spec.Tasks)-1).Draw(g.T, "task")]
}

// showBlocker tells the lone task how its blocker stands. That must never change the workflow.
func (g *game) showBlocker() {
	for _, id := range g.loneSpec.BlockedBy {
		offer := g.workflow.state.Offer(id, "workflow")
		offer.Identity = id
		if known, exists := g.lone.world.External[id]; exists && known == offer {
			continue
		}
		waited := g.lone.task(statelog.LoneID).Attempt.Started.IsZero()
		g.lone.world.External = map[string]plan.External{id: offer}
		g.lone.settle()
		if waited && !g.lone.task(statelog.LoneID).Attempt.Started.IsZero() {
			g.lone.Expect(g.workflow.task(id).Phase).To(Equal(v1alpha1.Completed), "the lone task started before its blocker")
		}
	}
}

// change keeps an edit of the spec only if the spec is then valid.
func (g *game) change(edit func()) {
	was := *g.spec.DeepCopy()
	edit()
	if _, err := speccheck.Workflow(g.spec); err != nil || len(g.spec.Tasks) == 0 {
		g.spec = was
	}
}

func (g *game) addTask() {
	name := v1alpha1.Name(fmt.Sprint("t", len(g.spec.Tasks)+g.edits%2))
	task := v1alpha1.WorkflowTask{Name: name, Description: "Do it.", Human: chance(g.T, "human", 5)}
	if !task.Human {
		task.Agent = pick(g.T, "agent", g.spec.Agents[1].Name, g.spec.Agents[0].Name)
		task.Retries = pick[int32](g.T, "retries", 0, 0, 1)
	}
	if chance(g.T, "outcomes", 3) {
		task.Outcomes = []string{"good", "bad"}
	}
	for _, other := range g.spec.Tasks {
		if chance(g.T, "blocked", 3) {
			task.BlockedBy = append(task.BlockedBy, other.Name)
		}
	}
	task.OnDemand = chance(g.T, "on demand", 5)
	if task.OnDemand {
		g.addRow()
		row := &g.spec.Transitions[len(g.spec.Transitions)-1]
		row.To, row.End = name, ""
	}
	g.spec.Tasks = append(g.spec.Tasks, task)
}

// someList has few values, so that lists repeat them and have some in common.
func someList(t *rapid.T) string {
	return asJSON(rapid.SliceOfN(rapid.IntRange(1, 4), 0, 3).Draw(t, "list"))
}

func (g *game) toggleForEach() {
	task := g.someTask()
	if task.ForEach != nil {
		task.ForEach = nil
		return
	}
	task.ForEach = &v1alpha1.ForEach{Input: "list", Parallelism: pick[int32](g.T, "items at once", 0, 1, 2),
		MaxFailures: pick[int32](g.T, "max failures", 3, 1, 0)}
	if len(task.BlockedBy) > 0 && chance(g.T, "list from a task", 2) {
		task.ForEach.Input, task.ForEach.Task = "", pick(g.T, "source", task.BlockedBy...)
	}
}

func (g *game) addFinally() {
	g.addTask()
	g.spec.Tasks[len(g.spec.Tasks)-1].Finally = true
}

func (g *game) addRow() {
	from := g.someTask()
	events := append(slices.Clone(plan.Outcomes(from.Work)), "failed", "timeout")
	if len(events) == 2 {
		events = append(events, "done")
	}
	row := v1alpha1.Transition{From: string(from.Name), Event: pick(g.T, "event", events...)}
	if chance(g.T, "from any", 4) {
		row.From = plan.AnyTask
	}
	if chance(g.T, "with an end", 5) {
		row.End = pick(g.T, "end", "Completed", "Failed")
	} else {
		row.To, row.Limit = g.someTask().Name, pick[int32](g.T, "limit", 1, 2)
	}
	g.spec.Transitions = append(g.spec.Transitions, row)
}

func (g *game) edit() {
	g.edits++
	edits := map[string]func(){
		"describe": func() { g.someTask().Description += "!" },
		"add":      g.addTask,
		"row":      g.addRow,
		"edge":     func() { g.someTask().BlockedBy = []v1alpha1.Name{g.someTask().Name} },
		"inputs":   func() { g.spec.Inputs["n"] = v1alpha1.Text(fmt.Sprint(g.edits)) },
		"list":     func() { g.spec.Inputs["list"] = v1alpha1.Text(someList(g.T)) },
		"for each": g.toggleForEach,
		"finally": func() {
			task := g.someTask()
			task.Finally = !task.Finally
		},
		"max failures": func() {
			if forEach := g.someTask().ForEach; forEach != nil {
				forEach.MaxFailures = 1 - min(forEach.MaxFailures, 1)
			}
		},
		"kind": func() {
			task := g.someTask()
			task.Human, task.Agent = !task.Human, g.spec.Agents[1].Name
		},
		"remove": func() {
			gone := g.someTask().Name
			g.spec.Tasks = slices.DeleteFunc(g.spec.Tasks, func(task v1alpha1.WorkflowTask) bool { return task.Name == gone })
		},
		"rename": func() {
			old := g.spec.Agents[0].Name
			g.spec.Agents[0].Name += "x"
			for i := range g.spec.Tasks {
				if g.spec.Tasks[i].Agent == old {
					g.spec.Tasks[i].Agent += "x"
				}
			}
		},
		"the lone task": func() {
			g.loneSpec.Description += "!"
			g.lone.applyLone(g.loneSpec)
		},
	}
	g.change(edits[pick(g.T, "edit", slices.Sorted(maps.Keys(edits))...)])
	g.workflow.apply(*g.spec.DeepCopy())
}
