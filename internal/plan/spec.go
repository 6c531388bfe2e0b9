package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
)

// Source is a scope's spec as it is journaled. A lone task is a workflow of one task.
type Source struct {
	v1alpha1.AgentWorkflowSpec
	Lone bool `json:"lone,omitempty"`
	// External are the AgentTasks that a lone task is blocked by.
	External []string `json:"external,omitempty"`
}

// Spec is a Source that is ready for use.
type Spec struct {
	Source
	Agents map[string]*Agent
	// Order has every task after its blockers.
	Order []*Def

	digest string
	defs   map[string]*Def
	rows   map[rowKey]v1alpha1.Transition
}

// Def is a task's definition.
type Def struct {
	v1alpha1.Work
	ID string
	// Agent is nil for a human task.
	Agent     *Agent
	BlockedBy []string
	OnDemand  bool

	// hash covers all that would make a result stale.
	hash   string
	blocks []string
}

type rowKey struct{ from, event string }

const anyTask = "*"

// ForWorkflow checks a workflow's spec. The error names every fault that it finds.
func ForWorkflow(spec v1alpha1.AgentWorkflowSpec) (*Spec, error) {
	return compile(Source{AgentWorkflowSpec: spec})
}

// ForTask checks a lone task's spec.
func ForTask(spec v1alpha1.AgentTaskSpec) (*Spec, error) {
	source := Source{Lone: true, External: spec.BlockedBy}
	source.Controls = spec.Controls
	source.Tasks = []v1alpha1.WorkflowTask{{Name: LoneID, Work: spec.Work}}
	if spec.Agent != nil {
		source.Agents = []v1alpha1.NamedAgent{{Name: LoneID, Agent: *spec.Agent}}
	}
	return compile(source)
}

func compile(source Source) (*Spec, error) {
	source.Suspend, source.Cancel = false, false // these reach Decide even when the rest is invalid
	if faults := validate(source); len(faults) > 0 {
		const most = 10
		if len(faults) > most {
			faults = append(faults[:most], fmt.Sprintf("and %d more", len(faults)-most))
		}
		return nil, errors.New(strings.Join(faults, "; "))
	}
	return build(source)
}

func build(source Source) (*Spec, error) {
	s := &Spec{Source: source, digest: digest(source), Agents: buildAgents(source.Agents),
		defs: map[string]*Def{}, rows: map[rowKey]v1alpha1.Transition{}}
	inputs := digest(source.Inputs)
	var ids []string
	for _, task := range source.Tasks {
		d := &Def{Work: task.Work, ID: string(task.Name), BlockedBy: texts(task.BlockedBy), OnDemand: task.OnDemand}
		d.Outcomes = outcomes(task.Work)
		agent := ""
		if !task.Human {
			d.Agent = s.Agents[string(cmp.Or(task.Agent, source.Agents[0].Name))]
			agent = d.Agent.hash
		}
		d.hash = digest([]string{d.Description, digest(d.Outcomes), digest(d.OutputSchema), agent, inputs,
			digest(sorted(d.BlockedBy)), digest(sorted(source.External)), digest(d.OnDemand)})
		s.defs[d.ID] = d
		ids = append(ids, d.ID)
	}
	order, cycle := sortTopologically(ids, func(id string) []string { return s.defs[id].BlockedBy })
	if cycle != nil {
		return nil, cycleError(cycle)
	}
	for _, id := range order {
		s.Order = append(s.Order, s.defs[id])
		for _, blocker := range s.defs[id].BlockedBy {
			s.defs[blocker].blocks = append(s.defs[blocker].blocks, id)
		}
	}
	for _, row := range source.Transitions {
		s.rows[rowKey{row.From, row.Event}] = row
	}
	return s, nil
}

// outcomes fills in the default for a human task.
func outcomes(w v1alpha1.Work) []string {
	if len(w.Outcomes) > 0 {
		return w.Outcomes
	}
	if w.Human {
		return []string{Approved, Rejected}
	}
	return nil
}

// Passes reports whether a task that completed with the outcome lets its dependents start.
func Passes(w v1alpha1.Work, outcome string) bool {
	all := outcomes(w)
	return len(all) == 0 || outcome == all[0]
}

// The outcomes of an approval, and of a human task that declares none.
const (
	Approved = "approved"
	Rejected = "rejected"
)

// row returns the transition that applies to a task's event.
func (s *Spec) row(id, event string) (v1alpha1.Transition, bool) {
	if row, ok := s.rows[rowKey{id, event}]; ok {
		return row, true
	}
	// "*" leaves out its own target, or a failing handler would handle itself.
	if row, ok := s.rows[rowKey{anyTask, event}]; ok && string(row.To) != id {
		return row, true
	}
	if event == v1alpha1.EventTimeout {
		return s.row(id, v1alpha1.EventFailed)
	}
	return v1alpha1.Transition{}, false
}

// downstream returns the given tasks and all that are blocked by them, however indirectly.
func (s *Spec) downstream(ids ...string) map[string]bool {
	set := map[string]bool{}
	for queue := slices.Clone(ids); len(queue) > 0; queue = queue[1:] {
		if id := queue[0]; !set[id] && s.defs[id] != nil {
			set[id] = true
			queue = append(queue, s.defs[id].blocks...)
		}
	}
	return set
}

// UsesFiles reports whether the scope needs a workspace.
func (s *Spec) UsesFiles() bool {
	for _, agent := range s.Agents {
		if agent.UsesFiles {
			return true
		}
	}
	return false
}

// Checkpoints reports whether the workspace's files are kept for rewinds.
func (s *Spec) Checkpoints() bool {
	return s.Workspace.ClaimName == "" && (s.Workspace.Checkpoints == nil || *s.Workspace.Checkpoints)
}

// Overspent says what of the budget is spent, or returns "".
func Overspent(budget v1alpha1.Budget, tokens int64, cost float64) string {
	if budget.Tokens > 0 && tokens >= budget.Tokens {
		return fmt.Sprintf("the budget of %d tokens is spent; raise spec.budget.tokens to go on", budget.Tokens)
	}
	// A cost that cannot be read stops calls too.
	if limit, _ := budget.Cost.Amount(); budget.Cost != "" && cost >= limit {
		return fmt.Sprintf("the cost budget of %s is spent; raise spec.budget.cost to go on", budget.Cost)
	}
	return ""
}

func digest[T any](v T) string {
	data, _ := json.Marshal(v) // nothing in a spec can fail to marshal
	if s := string(data); s == "[]" || s == "{}" {
		data = []byte("null")
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:12])
}

func texts[T ~string](values []T) []string {
	out := make([]string, len(values))
	for i, v := range values {
		out[i] = string(v)
	}
	return out
}

func sorted(values []string) []string { return slices.Sorted(slices.Values(values)) }
