package statelog

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// Key names one round of one task within its scope.
type Key struct {
	// ID is the task's name in the workflow, LoneID, a number for a task that an agent created, or a
	// fan-out's name, a dot and a number for an item.
	ID string `json:"id"`
	// Number counts the rounds of the task from 1.
	Number int32 `json:"round"`
}

// Round is one run-through of a task. What its pointers lead to is replaced and never changed, so two
// values can be compared with ==.
type Round struct {
	Key
	Kind Kind `json:"kind"`
	// Hash is that of the definition which the round runs.
	Hash string `json:"hash,omitempty"`
	// Born is the commit that made the round.
	Born int64 `json:"born"`
	// Name and UID are the AgentTask's, once it exists.
	Name string    `json:"name,omitempty"`
	UID  types.UID `json:"uid,omitempty"`

	// Stage and Phase change only with a Transition.
	Stage Stage          `json:"stage"`
	Phase v1alpha1.Phase `json:"phase,omitempty"`

	Lead       Lead       `json:"lead,omitzero"`
	Attempt    Attempt    `json:"attempt,omitzero"`
	Questions  Questions  `json:"questions,omitzero"`
	Result     Result     `json:"result,omitzero"`
	End        End        `json:"end,omitzero"`
	Route      Route      `json:"route,omitzero"`
	Retirement Retirement `json:"retirement,omitzero"`
	LostFiles  LostFiles  `json:"lostFiles,omitzero"`
	Copy       Copy       `json:"copy,omitzero"`
	// Pushing is the last push that a push task has begun, whether or not it has landed.
	Pushing protocol.Pushing `json:"pushing,omitzero"`
	// Created is set if an agent or a fan-out created the task.
	Created *Creation `json:"created,omitempty"`
}

// Kind says who does a task.
type Kind string

// The kinds of task.
const (
	KindAgent  Kind = "agent"
	KindPerson Kind = "person"
	// KindFanOut is a task with forEach, whose items are tasks of the other kinds.
	KindFanOut Kind = "fanOut"
	// KindPush is a task that Belay's own code does, under a lease as an agent does.
	KindPush Kind = "push"
)

// TakesLease reports whether a runner does the tasks of a kind.
func (k Kind) TakesLease() bool { return k == KindAgent || k == KindPush }

// Stage says how far a round has come. Its phase also says what it waits for.
type Stage string

// The stages.
const (
	// StageNew means that no attempt has begun.
	StageNew Stage = "new"
	// StageWorking means that an attempt is under way, with or without a runner.
	StageWorking Stage = "working"
	// StageBackingOff means that an attempt has failed, and the next has not begun.
	StageBackingOff Stage = "backingOff"
	// StageFinished means that there is a result, and that tasks which the agent created have not ended, or that
	// its files are yet to be merged.
	StageFinished Stage = "finished"
	// StageEnded means that the round's phase will never change again.
	StageEnded Stage = "ended"
)

// Lead says how the work has come to a round.
type Lead struct {
	// Rows is set if rows of the workflow's transitions have led here.
	Rows *RowsTaken `json:"rows,omitempty"`
	// Unneeded marks an on-demand task that no row can lead to any more.
	Unneeded bool `json:"unneeded,omitempty"`
	// Previous is the task's last round that gave a result.
	Previous Key `json:"previous,omitzero"`
	// From is where the conversation comes from, if it does not start afresh.
	From *Origin `json:"from,omitempty"`
	// Seen has the round that each of a lone task's blockers was in when the task started.
	Seen *map[string]int32 `json:"seen,omitempty"`
	// Ending is how the workflow's other tasks have ended. A finally task starts once it has one.
	Ending Status `json:"ending,omitzero"`
}

// RowsTaken are the rows that have led to a round.
type RowsTaken struct {
	// SentBy are the rounds whose rows lead straight here. An on-demand task needs one to run.
	SentBy []Key `json:"sentBy,omitempty"`
	// Firings are the numbers of the firings that lead here or upstream of here.
	Firings []int `json:"firings,omitempty"`
}

// SentBy returns the rounds whose rows lead straight to the round.
func (l Lead) SentBy() []Key {
	if l.Rows == nil {
		return nil
	}
	return l.Rows.SentBy
}

// Firings returns the numbers of the firings that the round follows from.
func (l Lead) Firings() []int {
	if l.Rows == nil {
		return nil
	}
	return l.Rows.Firings
}

// Origin is a point in an earlier run, which may itself have gone on from another.
type Origin struct {
	protocol.Origin
	Round   Key     `json:"round"`
	Earlier *Origin `json:"earlier,omitempty"`
}

// Chain returns the runs that a conversation comes from, nearest first, each with the first turn that is
// left out of it. A nil Origin has none.
func (o *Origin) Chain() []protocol.Origin {
	var chain []protocol.Origin
	var turn int32
	for ; o != nil; o = o.Earlier {
		// What a later rewind left out is also left out of the runs before it.
		if turn == 0 || o.Turn != 0 && o.Turn < turn {
			turn = o.Turn
		}
		chain = append(chain, protocol.Origin{RunID: o.RunID, Turn: turn})
	}
	return chain
}

// Attempt is a round's last attempt, and what it keeps count of across attempts.
type Attempt struct {
	// Number counts the attempts of the AgentTask from 1.
	Number int32  `json:"number,omitempty"`
	RunID  string `json:"runID,omitempty"`
	// Started is when the round's first attempt did.
	Started time.Time `json:"started,omitzero"`
	Clock   Clock     `json:"clock,omitzero"`
	// StoreClock measures the time for which the attempt has waited for the store.
	StoreClock Clock `json:"storeClock,omitzero"`
	// Stuck is since when something has kept the round from a runner.
	Stuck time.Time `json:"stuck,omitzero"`

	Lease Lease `json:"lease,omitzero"`
	// Leases counts those that the round has had.
	Leases int32 `json:"leases,omitempty"`
	// ClaimedBy is the ID of the task whose agent does this one in its own conversation.
	ClaimedBy string `json:"claimedBy,omitempty"`

	Held   Held   `json:"held,omitzero"`
	Losses Losses `json:"losses,omitzero"`
	Retry  Retry  `json:"retry,omitzero"`
}

// Clock measures the time that counts against a timeout.
type Clock struct {
	Spent time.Duration `json:"spent,omitempty"`
	// Since is set while the clock runs.
	Since time.Time `json:"since,omitzero"`
}

// Lease is a runner's hold on a round.
type Lease struct {
	ID     string    `json:"id"`
	Pod    string    `json:"pod"`
	PodUID types.UID `json:"podUID"`
	// Approvals is the agent's requireApproval as the runner was told it.
	Approvals string `json:"approvals,omitempty"`
	// AwaitedJobs lists the background jobs that the runner says it waits for.
	AwaitedJobs string `json:"awaitedJobs,omitempty"`
	// StoreWait is set while the runner waits for the store to take its files.
	StoreWait protocol.StoreWait `json:"storeWait,omitzero"`
}

// Held is the runner's request that the attempt waits on.
type Held struct {
	Request int64 `json:"request,omitempty"`
	// Until ends the wait, if the request has a timeout.
	Until time.Time `json:"until,omitzero"`
}

// Losses counts the runners that an attempt has lost since it last made progress.
type Losses struct {
	Count int32 `json:"count,omitempty"`
	// Progress is the journal's figure at the last loss.
	Progress int64 `json:"progress,omitempty"`
	// Last is the last one lost, until the attempt has another.
	Last Loss `json:"last,omitzero"`
}

// Loss is a runner that was lost.
type Loss struct {
	Pod string `json:"pod"`
	// Reason is for programs, and Cause is the reason, a colon and a message for people.
	Reason string `json:"reason,omitempty"`
	Cause  string `json:"cause"`
}

func (l Loss) String() string { return "runner " + l.Pod + " was lost (" + l.Cause + ")" }

// Retry is about the attempts that have failed.
type Retry struct {
	Count int32 `json:"count,omitempty"`
	// At is when the next attempt may begin, and After says why the last one failed.
	At    time.Time `json:"at,omitzero"`
	After string    `json:"after,omitempty"`
}

// Questions is about what an AgentTask has asked people.
type Questions struct {
	Count int32              `json:"count,omitempty"`
	Open  *v1alpha1.Question `json:"open,omitempty"`
	// Seen is what spec.answer held when the last question was put or answered.
	Seen *v1alpha1.Answer `json:"seen,omitempty"`
	// Used is true if Seen has answered a question.
	Used bool `json:"used,omitempty"`
	// Void is a signature that names nobody, since it was there before the open question or could not be checked.
	Void string `json:"void,omitempty"`
}

// Result is what a round's agent or person gave.
type Result struct {
	// Given is true once there is a result. It stays so if a task that the agent created then fails.
	Given   bool   `json:"given,omitempty"`
	Outcome string `json:"outcome,omitempty"`
	// Output is the start of the output. All of it is in a record of the kind "output".
	Output string `json:"output,omitempty"`
}

// End says how a round has ended. Reason and Message are for people.
type End struct {
	Cause   Cause     `json:"cause"`
	Time    time.Time `json:"at"`
	Reason  string    `json:"reason,omitempty"`
	Message string    `json:"message,omitempty"`
}

// Route says what has followed from a round's end. With neither Passed nor Fired, the end stops the
// round's dependents, and is looked up again whenever the workflow's transitions change.
type Route struct {
	// Passed is true if the end lets the round's dependents start.
	Passed bool `json:"passed,omitempty"`
	// Fired is set if it took a row of the workflow's transitions instead.
	Fired *Firing `json:"fired,omitempty"`
	// Uncounted is true if that no longer counts against the row's limit.
	Uncounted bool `json:"uncounted,omitempty"`
}

// Firing is a row of the workflow's transitions being taken.
type Firing struct {
	v1alpha1.Transition
	// Number counts the scope's firings from 1.
	Number int   `json:"number"`
	Commit int64 `json:"commit"`
}

// Retirement says why a round no longer stands for its task. It is zero for one that does.
type Retirement struct {
	Retired bool `json:"retired,omitempty"`
	// Abandoned rounds were undone by a rewind, or dropped with the conversation that created them.
	Abandoned bool `json:"abandoned,omitempty"`
	// SaidUpTo is the number of the last transition whose remark in an abandoned round the rewind has kept.
	SaidUpTo int64 `json:"saidUpTo,omitempty"`
	// Deleted rounds have no AgentTask any more.
	Deleted bool `json:"deleted,omitempty"`
}

// Creation is the definition of a task that an agent or a fan-out created.
type Creation struct {
	// By is the creator's ID, and Request the key under which it asked.
	By      string `json:"by"`
	Request string `json:"request"`
	Depth   int32  `json:"depth"`
	// The description may be long, so a record leaves it out if the AgentTask's last one had the same. The Reader
	// puts it back.
	protocol.TaskCreate
	BlockedBy []string `json:"blockedBy,omitempty"`
	// Released is true once the creator has left the task to the runners.
	Released bool `json:"released,omitempty"`
	// Item is set if the creator is a fan-out, whose definition the task then has.
	Item *Item `json:"item,omitempty"`
}

// Item is one entry of a fan-out's list.
type Item struct {
	// Position counts from 1.
	Position int `json:"position"`
	// Value is JSON.
	Value string `json:"value"`
}

// IsItem reports whether the round is of an item of a fan-out.
func (r *Round) IsItem() bool { return r.Created != nil && r.Created.Item != nil }

// Event returns what the round ended with, or "" if it did not run to an end.
func (r *Round) Event() string {
	switch {
	case r.End.Cause == Completed && r.Result.Outcome != "":
		return r.Result.Outcome
	case r.End.Cause == Completed:
		return v1alpha1.EventDone
	case r.End.Cause == TimedOut:
		return v1alpha1.EventTimeout
	case r.End.Cause == Failed:
		return v1alpha1.EventFailed
	}
	return ""
}

// EndStatus returns the status of a round that has ended.
func (r *Round) EndStatus() Status {
	return Status{Phase: r.Phase, Reason: r.End.Reason, Message: r.End.Message}
}
