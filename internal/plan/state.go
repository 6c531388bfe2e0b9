package plan

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// Round is a round as the planner sees it: what is stored of it, and what follows from that.
type Round struct {
	statelog.Round
	// Def is nil for a retired round whose task is no longer in the spec.
	Def *Definition
	// Status is what the round's AgentTask is to show. It is set last in each pass.
	Status statelog.Status

	// AnsweredBy is the name on the last answer that it has taken, if there is one.
	AnsweredBy string

	// saved is what the log had of the round before this pass.
	saved statelog.Round
	outlook
	// items is kept up to date, with the outlook, for the current round of a fan-out.
	items tally

	// These are taken from the round's transitions.
	attemptBegan int64
	lastQuestion v1alpha1.Question
	resumedAfter statelog.Loss
	// bornAt is known only to the manager that made the round, and serves only a metric.
	bornAt time.Time
}

// State is a scope's state. It must be thrown away if Decide fails, or if its Decision is not committed.
type State struct {
	Scope statelog.Scope
	// Spec is the last one that was valid.
	Spec *Spec
	// Rounds are all that there have been, in the order of their birth.
	Rounds []*Round
	// Status is what the workflow or lone task is to show. It is set last in each pass.
	Status statelog.Status

	// LogSize is the bytes of the log's records. Whoever reads and writes them keeps it up to date.
	LogSize int

	// commit and transition are the last numbers in the log.
	commit, transition int64

	byKey   map[statelog.Key]*Round
	current map[string]*Round
	// requests are the ids of the retries and rewinds that have been acknowledged.
	requests map[string]bool
	remarks  []remark
	// tells are all that have been acknowledged, and approvedBy the names of all who have approved something.
	tells      []v1alpha1.TellStatus
	approvedBy map[string]bool
	// runBegan has the number of the transition that started each run.
	runBegan map[string]int64
	// inputsSince is the number of the transition that last changed the workflow's inputs.
	inputsSince int64
}

// Reduce returns the state that a log leads to.
func Reduce(records []statelog.Record) (*State, error) {
	s := &State{byKey: map[statelog.Key]*Round{}, current: map[string]*Round{}, requests: map[string]bool{}}
	s.approvedBy, s.runBegan = map[string]bool{}, map[string]int64{}
	var source *statelog.Spec
	for _, record := range records {
		s.commit = record.Commit
		var round *Round
		switch {
		case record.Spec != nil:
			if source != nil && !maps.Equal(source.Inputs, record.Spec.Inputs) {
				s.inputsSince = record.Transitions[0].Number
			}
			source = record.Spec
		case record.Scope != nil:
			s.Scope = *record.Scope
		case record.Round != nil:
			round = s.reduceRound(*record.Round)
		}
		for _, transition := range record.Transitions {
			s.remember(round, transition)
		}
	}
	s.sortWhatPeopleSaid()
	clear(s.current)
	for round := range s.currentRounds() {
		s.current[round.ID] = round
	}
	if source == nil {
		return s, nil
	}
	spec, err := Compile(*source)
	if err != nil {
		return nil, fmt.Errorf("reading the journaled spec: %w", err)
	}
	s.use(spec)
	return s, nil
}

func (s *State) reduceRound(stored statelog.Round) *Round {
	round := s.byKey[stored.Key]
	if round == nil {
		round = &Round{Round: stored}
		s.add(round)
	}
	round.Round = stored
	return round
}

// remember keeps what later passes need to know of a transition. The round is nil for one of the scope.
func (s *State) remember(round *Round, t statelog.Transition) {
	s.transition = max(s.transition, t.Number)
	if t.Request != "" {
		s.requests[t.Request] = true
	}
	if t.Question != nil {
		round.lastQuestion = *t.Question
	}
	switch t.Cause {
	case statelog.Started:
		round.attemptBegan, s.runBegan[t.RunID] = t.Number, t.Number
		round.resumedAfter = statelog.Loss{}
	case statelog.Leased, statelog.Resumed:
		round.resumedAfter = t.Loss
	case statelog.Answered:
		s.addRemark(round, t)
		s.noteAnswer(round, t)
	case statelog.Told, statelog.TellRefused:
		s.noteTell(round, t)
	}
}

func (s *State) add(round *Round) {
	s.Rounds = append(s.Rounds, round)
	s.byKey[round.Key] = round
	s.current[round.ID] = round
}

// use makes spec the one that defines the tasks.
func (s *State) use(spec *Spec) {
	s.Spec = spec
	for _, round := range s.Rounds {
		s.define(round)
	}
}

// define gives a round its definition. A created task has the timeout, the retries and the approvers of the
// declared task that it descends from.
func (s *State) define(round *Round) {
	created := round.Created
	if created == nil {
		round.Def = s.Spec.defs[round.ID]
		return
	}
	if round.IsItem() {
		round.Def = s.defineItem(round)
		return
	}
	agent := s.Spec.Agents[created.Agent]
	if agent == nil {
		round.Def = nil
		return
	}
	work := v1alpha1.Work{Subject: created.Subject, Description: created.Description, ActiveForm: created.ActiveForm}
	def := &Definition{ID: round.ID, Kind: statelog.KindAgent, Work: work, Agent: agent, BlockedBy: created.BlockedBy}
	if ancestor := s.Spec.defs[s.declaredAncestor(round)]; ancestor != nil {
		def.Timeout = ancestor.Timeout
		def.Retries = ancestor.Retries
		def.RetryBackoff = ancestor.RetryBackoff
		def.Finally = ancestor.Finally
		def.Approvers = ancestor.Approvers
	}
	round.Def = def
}

// declaredAncestor returns the ID of the declared task that a round is of, or descends from.
func (s *State) declaredAncestor(round *Round) string {
	for round.Created != nil {
		round = s.byKey[statelog.Key{ID: round.Created.By, Number: 1}]
	}
	return round.ID
}

// Current returns the round that stands for a task, or nil.
func (s *State) Current(id string) *Round { return s.current[id] }

// Round returns a round, or nil.
func (s *State) Round(key statelog.Key) *Round { return s.byKey[key] }

// currentRounds goes through the current rounds in the order of their birth. It leaves out one that is
// retired on the way, and one that is born on the way.
func (s *State) currentRounds() iter.Seq[*Round] {
	return func(yield func(*Round) bool) {
		for _, round := range s.Rounds {
			if !round.Retirement.Retired && !yield(round) {
				return
			}
		}
	}
}

// anyCurrent reports whether a current round meets the condition.
func (s *State) anyCurrent(condition func(*Round) bool) bool {
	return slices.ContainsFunc(s.Rounds, func(r *Round) bool { return !r.Retirement.Retired && condition(r) })
}

// Blockers returns the current rounds of the tasks that a round is blocked by.
func (s *State) Blockers(round *Round) []*Round {
	blockers := make([]*Round, 0, len(round.Def.BlockedBy))
	for _, id := range round.Def.BlockedBy {
		if blocker := s.current[id]; blocker != nil {
			blockers = append(blockers, blocker)
		}
	}
	return blockers
}

// children returns the current rounds of the tasks that a round's agent created, or of a fan-out's items.
func (s *State) children(creator *Round) (children []*Round) {
	if !s.mayHaveChildren(creator) {
		return nil
	}
	for round := range s.currentRounds() {
		if round.Created != nil && round.Created.By == creator.ID {
			children = append(children, round)
		}
	}
	return children
}

// mayHaveChildren saves a look at every round in the many scopes where no agent has created a task.
func (s *State) mayHaveChildren(creator *Round) bool {
	return s.Scope.Created > 0 || creator.Kind == statelog.KindFanOut
}

// creator returns the current round of the task that created a current round, or nil.
func (s *State) creator(round *Round) *Round {
	if round.Created == nil {
		return nil
	}
	return s.current[round.Created.By]
}

// isNew reports whether the round is yet to be used, so that another would gain nothing.
func (r *Round) isNew() bool { return r.Stage == statelog.StageNew }

func (r *Round) hasStarted() bool { return !r.Attempt.Started.IsZero() }
func (r *Round) hasEnded() bool   { return r.Stage == statelog.StageEnded }
func (r *Round) hasRunner() bool  { return r.Attempt.Lease.ID != "" }
func (r *Round) completed() bool  { return r.End.Cause == statelog.Completed }

// Applied reports whether the round's AgentTask is one that a user applied. That is so for a lone task,
// all of whose rounds share it.
func (r *Round) Applied() bool { return r.Def != nil && r.Def.applied }

// name returns what people know the round by.
func (r *Round) name() string {
	if r.Name == "" {
		return r.ID
	}
	return r.Name
}
