package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// World is what the controller has observed.
type World struct {
	Now time.Time
	// Spec is the object's spec, or nil if it is Invalid. Nothing starts then, and work under way
	// goes on under the last valid one.
	Spec    *Spec
	Invalid error
	// Lone is true for a lone task.
	Lone            bool
	Suspend, Cancel bool
	// Request is the annotation. Marks are needed while it is a rewind that is not acknowledged.
	Request *v1alpha1.Request
	Marks   []Mark

	// Object returns a round's AgentTask.
	Object func(Key) (Object, bool)
	// External are those of a lone task's blockers that exist, by name.
	External map[string]External
	// Inbox are the requests with no reply yet, oldest first.
	Inbox []Request

	Runners []Runner
	// Pools has an entry for each agent.
	Pools     map[string]Pool
	Workspace Volume
	// Obstacle says why AgentTasks cannot be created.
	Obstacle string

	// Queued is the time that each run's calls have waited for the rate limit.
	Queued map[string]time.Duration
	// Progress is the journal's figure for each run whose runner is lost.
	Progress map[string]int64
	// Overspent says what of the budget is spent.
	Overspent string
}

// Object is what users can say through an AgentTask.
type Object struct {
	Name            string
	UID             types.UID
	Answer          *v1alpha1.Answer
	Suspend, Cancel bool
}

// External is an AgentTask of another scope.
type External struct {
	UID   types.UID
	Round int32
	Phase v1alpha1.Phase
	// Passed: it completed with its first outcome, or has none.
	Passed bool
	Result protocol.Result
}

// Request is a runner's request.
type Request struct {
	ID  int64
	Run string
	protocol.Request
}

// Decision is what the controller is to do. The State already shows it.
type Decision struct {
	// NewSpec is set when one came into use.
	NewSpec *Source
	// Changed are the rounds that differ from their Saved state, those that ended first.
	Changed []*Task
	// RootWas is the root's state before the pass.
	RootWas RootState
	Notes   []Note
	Outputs []Output
	Replies map[int64]protocol.Reply
	// Pods is how many runner Pods each pool should have at least, by its key.
	Pods map[string]int
	// Wake is when time alone will next change something.
	Wake time.Time
}

// Note is an Event. Without a Task it is about the workflow or lone task.
type Note struct {
	Task            *Task
	Reason, Message string
	Warning         bool
}

// Output is a task's whole output, or else the results of the tasks that it created.
type Output struct {
	Task    *Task
	Text    string
	Created []protocol.Result
}

// Changes returns the records that take the journal to the state.
func (s *State) Changes(d Decision) []Change {
	var changes []Change
	if d.NewSpec != nil {
		changes = append(changes, Change{Spec: d.NewSpec})
	}
	for _, t := range d.Changed {
		changes = append(changes, Change{Task: new(t.TaskState)})
	}
	if d.RootWas != s.Root {
		changes = append(changes, Change{Root: new(s.Root)})
	}
	return changes
}

// pass is one call of Decide.
type pass struct {
	*State
	Decision
	w   World
	now time.Time
	// stop is why nothing more is to run, if so. Where a row's end is why, stopAt is when it fired:
	// the rounds that a person has asked for since then still run.
	stop   Standing
	stopAt time.Time
}

// Decide moves the state as far as the world allows. Deciding again on the same world adds nothing.
func (s *State) Decide(w World) Decision {
	p := &pass{State: s, w: w, now: w.Now, Decision: Decision{RootWas: s.Root, Replies: map[int64]protocol.Reply{}, Pods: map[string]int{}}}
	for _, t := range s.Tasks {
		t.Saved, t.wait, t.derived = t.TaskState, Standing{}, false
	}
	p.checkWorkspace()
	if s.Spec != nil {
		p.bind()
		p.readEnds()
		p.watchAttempts()
	}
	p.applyEdits()
	if s.Spec != nil {
		p.applyRequest()
		p.bind()
		p.watchHalts()
		p.advance()
		p.prepareWorkspace()
		p.schedule()
	}
	p.sumUp()
	p.announce()
	return p.Decision
}

// advance takes steps until none is left. Each step may enable those before it.
func (p *pass) advance() {
	for {
		p.findStop()
		if p.judge() || p.settle() {
			continue
		}
		p.derive()
		if !p.startHumans() && !p.skipUnneeded() && !p.serve() && !p.failStuck() && !p.unstick() {
			return
		}
	}
}

// bind ties current rounds to their AgentTasks. One that was deleted and made again has a new UID.
func (p *pass) bind() {
	for _, t := range p.current {
		if object, ok := p.w.Object(t.Key); ok {
			t.Name, t.UID = object.Name, object.UID
		}
	}
}

func (p *pass) object(t *Task) Object {
	object, _ := p.w.Object(t.Key)
	return object
}

// due reports whether a time has come, and otherwise asks to be woken then.
func (p *pass) due(at time.Time) bool {
	if !at.After(p.now) {
		return true
	}
	if p.Wake.IsZero() || at.Before(p.Wake) {
		p.Wake = at
	}
	return false
}

func (p *pass) note(t *Task, warning bool, reason, format string, args ...any) {
	if t != nil && p.w.Lone && t.ID == LoneID {
		t = nil
	}
	p.Notes = append(p.Notes, Note{Task: t, Reason: reason, Message: fmt.Sprintf(format, args...), Warning: warning})
}

// announce lists the rounds that changed, with one Event for each new phase. Objects are born Pending.
func (p *pass) announce() {
	for _, t := range p.Tasks {
		if t.TaskState != t.Saved {
			p.Changed = append(p.Changed, t)
		}
	}
	slices.SortStableFunc(p.Changed, func(a, b *Task) int { return rank(a) - rank(b) })
	for _, t := range p.Changed {
		if t.UID != "" && t.Phase != cmp.Or(t.Announced, v1alpha1.Pending) && !t.Deleted && (!p.w.Lone || t.ID != LoneID) {
			t.Announced = t.Phase
			p.note(t, t.Phase == v1alpha1.Failed, string(t.Phase), "%s", t.describe())
		}
	}
	if root := p.Root.Standing; root.Phase != cmp.Or(p.RootWas.Phase, v1alpha1.Pending) {
		message := explain(root)
		if t := p.current[LoneID]; p.w.Lone && t != nil && t.Standing == root {
			message = t.describe()
		}
		p.note(nil, root.Phase == v1alpha1.Failed, string(root.Phase), "%s", message)
	}
}

func rank(t *Task) int {
	if t.ended() {
		return 0
	}
	return 1
}

// describe returns the message of the Event for the round's phase.
func (t *Task) describe() string {
	switch {
	case t.Phase == v1alpha1.Running && t.leased():
		return fmt.Sprintf("attempt %d runs on %s", t.Attempt, t.Lease.Pod)
	case t.Standing == blocked:
		return "blocked by " + strings.Join(t.Open, ", ")
	case t.Phase == v1alpha1.Completed && t.Outcome != "":
		return "completed with the outcome " + t.Outcome
	}
	return explain(t.Standing)
}

func explain(s Standing) string {
	switch {
	case s.Message == "":
		return "is now " + strings.ToLower(string(s.Phase))
	case s.Reason == string(s.Phase):
		return s.Message
	}
	return s.Reason + ": " + s.Message
}
