package plan

import (
	"fmt"
	"runtime/debug"
	"time"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// Decision is what the controller is to do. The State already shows it.
type Decision struct {
	// Records take the log to the state. They are committed together with the fields down to Events.
	Records []statelog.Record
	Outputs []Output
	Notices []Notice
	Replies map[int64]protocol.Reply
	// Revoked are the ids of leases to take away, and Granted the rounds that have a new one.
	Revoked []string
	Granted []*Round
	Events  []Event
	// Reopens is true if a scope that had ended goes on.
	Reopens bool

	// WantedOutputs are the runs whose whole outputs the next pass needs, since a fan-out's list is in each.
	WantedOutputs []string
	// Pods is how many runner Pods each pool should have at least, by its key.
	Pods map[string]int
	// LacksRoom is true if a round waits for a Pod that finds no room.
	LacksRoom bool
	// Inspect asks for a Volume.Inspection. DeleteVolume is true if a volume without checkpoints has expired.
	Inspect, DeleteVolume bool
	// WorkspaceFor is the agent of the first round that waits for the workspace's files, if one does.
	WorkspaceFor string
	// Wake is when time alone will next change something.
	Wake time.Time
}

// Output is a round's whole output, or else the results of the tasks that it created or of its items.
type Output struct {
	Round   *Round
	Text    string
	Created []protocol.Result
}

// Fault is a mistake of the planner's own, such as a transition that the table does not allow.
type Fault struct {
	What  string
	Stack []byte
}

func (f *Fault) Error() string { return "the planner has failed: " + f.What }

// pass is one call of Decide.
type pass struct {
	*State
	decision Decision
	world    World
	now      time.Time

	// transitions are those of this pass, in order.
	transitions []roundTransition
	savedScope  statelog.Scope
	newSpec     *Spec
	stop        stop
	// stepsLeft bounds all the loops of the pass.
	stepsLeft int
}

// Decide moves the state as far as the world allows. Deciding again on the same world adds nothing.
// The only error is a *Fault.
func (s *State) Decide(world World) (decision Decision, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			decision, err = Decision{}, &Fault{What: fmt.Sprint(cause), Stack: debug.Stack()}
		}
	}()
	p := newPass(s, world)

	// What has happened comes before what people ask for, so that no edit or cancel costs a finished result.
	p.watchVolume()
	if s.Spec != nil {
		p.bindObjects()
		p.voidUncheckedSignatures()
		p.takeResults()
	}
	if world.MoreResults {
		p.wakeAt(p.now.Add(time.Millisecond))
	} else {
		p.steer()
	}

	if s.Spec != nil {
		p.repeat(p.advance)
		p.askForClone()
		p.moveIfCalledFor()
		p.schedule()
		p.showWaits()
	}
	p.sumUp()
	p.settleVolume()
	return p.conclude(), nil
}

// steer takes the steps that can end an attempt from outside. They wait until every result has been read.
func (p *pass) steer() {
	if p.Spec != nil {
		p.watchAttempts()
	}
	p.applyEdits()
	p.applyRequest()
	p.applyTells()
	if p.Spec != nil {
		p.watchHalts()
	}
}

func newPass(s *State, world World) *pass {
	p := &pass{State: s, world: world, now: world.Now, savedScope: s.Scope}
	p.decision.Replies = map[int64]protocol.Reply{}
	p.decision.Pods = map[string]int{}
	for _, round := range s.Rounds {
		round.saved = round.Round
		round.outlook = outlook{}
	}
	// No round or request takes more than a few steps, so a pass that needs more goes round in a circle.
	size := len(s.Rounds) + len(world.Inbox) + len(world.Tells)
	if world.Spec != nil {
		size += len(world.Spec.Order)
	}
	p.stepsLeft = 100 + 10*size
	return p
}

// thisCommit returns the number that the pass's commit will have.
func (p *pass) thisCommit() int64 { return p.commit + 1 }

// repeat takes a step until it changes nothing.
func (p *pass) repeat(step func() (changed bool)) {
	for step() {
		p.stepsLeft--
		if p.stepsLeft < 0 {
			panic("the pass does not come to an end")
		}
	}
}

// advance takes the first step that changes anything. A step may enable those before it.
func (p *pass) advance() (changed bool) {
	return p.followEnds() || p.skipUnneeded() || p.tellEnding() || p.askPeople() || p.startFanOuts() ||
		p.serveInbox() || p.failOverBudget() || p.failStuck() || p.breakDeadlock()
}

// followEnds takes one step of what follows from rounds that have ended. If it finds none, it leaves each
// round's outlook up to date.
func (p *pass) followEnds() (changed bool) {
	p.findStop()
	if p.routeEnds() || p.applyInterruptions() {
		return true
	}
	p.assessAll()
	return p.completeFinished() || p.endFanOuts()
}

// bindObjects ties current rounds to their AgentTasks.
func (p *pass) bindObjects() {
	for round := range p.currentRounds() {
		p.bindObject(round)
	}
}

// bindObject also serves an AgentTask that was deleted and made again, and so has a new UID.
func (p *pass) bindObject(round *Round) {
	object, exists := p.world.Object(round.Key)
	if !exists {
		return
	}
	wasUnbound := round.UID == ""
	round.Name, round.UID = object.Name, object.UID
	if wasUnbound && round.Phase != "" {
		p.move(round, round.Phase, statelog.Transition{Cause: statelog.ObjectCreated})
	}
}

// object returns a round's AgentTask, or a zero one.
func (p *pass) object(round *Round) Object {
	object, _ := p.world.Object(round.Key)
	return object
}

// due reports whether a time has come, and otherwise asks to be woken then.
func (p *pass) due(at time.Time) bool {
	if !at.After(p.now) {
		return true
	}
	p.wakeAt(at)
	return false
}

func (p *pass) wakeAt(at time.Time) {
	if p.decision.Wake.IsZero() || at.Before(p.decision.Wake) {
		p.decision.Wake = at
	}
}
