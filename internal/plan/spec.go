package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/statelog"
)

// AnyTask stands for every task in a row's from.
const AnyTask = "*"

// The outcomes of an approval, and of a person's task that declares none.
const (
	Approved = "approved"
	Rejected = "rejected"
)

// Spec is a scope's spec, ready for use.
type Spec struct {
	statelog.Spec
	Agents map[string]*Agent
	// Order has every task after its blockers.
	Order []*Definition

	digest string
	defs   map[string]*Definition
	rows   map[rowKey]v1alpha1.Transition
	// fanOuts and finally are the tasks with forEach and with finally, in the same order as Order.
	fanOuts, finally []*Definition
}

// Definition says what a task is.
type Definition struct {
	v1alpha1.Work
	ID   string
	Kind statelog.Kind
	// Agent is set for a task that takes a lease, and for a fan-out whose items are.
	Agent     *Agent
	BlockedBy []string
	OnDemand  bool
	// Finally is true for a finally task, and for the tasks that descend from one.
	Finally bool

	// hash covers all that would make a result stale. It is stored, so no release may change how it is made.
	hash string
	// A fan-out has these. itemHash is the hash of its items, and size the bytes that each item's AgentTask takes.
	forEach  *v1alpha1.ForEach
	itemHash string
	size     int
	// hashWithoutInputs is what itemHash is made from. It leaves out the inputs, and where a list comes from.
	hashWithoutInputs string
	// blocks are the tasks that are blocked by this one.
	blocks []string
	// gates are the gates that hold this task back. A gate isOptional if it can be skipped as not needed.
	gates      []string
	isOptional bool
	// applied is true for a lone task, and external are the AgentTasks of other scopes that it is blocked by.
	applied  bool
	external []string
}

// hasConversation reports whether the task is the built-in agent's, which can go on from a turn.
func (d *Definition) hasConversation() bool {
	return d.Kind == statelog.KindAgent && len(d.Agent.Command) == 0
}

type rowKey struct{ from, event string }

// WorkflowSource returns a workflow's spec as it is stored. Suspend and cancel are left out, since they reach
// Decide even when the rest is invalid. So is notify, which is no part of the work.
func WorkflowSource(spec v1alpha1.AgentWorkflowSpec) statelog.Spec {
	spec.Suspend, spec.Cancel, spec.Notify = false, false, nil
	if git := spec.Workspace.Git; git != nil && git.RevisionInput != "" {
		spec.Workspace.Git = git.DeepCopy()
		spec.Workspace.Git.Revision = string(spec.Inputs[git.RevisionInput])
	}
	return statelog.Spec{AgentWorkflowSpec: spec}
}

// TaskSource returns a lone task's spec as it is stored, which is as a workflow of one task.
func TaskSource(spec v1alpha1.AgentTaskSpec) statelog.Spec {
	workflow := v1alpha1.AgentWorkflowSpec{Controls: spec.Controls}
	workflow.Tasks = []v1alpha1.WorkflowTask{{Name: statelog.LoneID, Work: spec.Work}}
	if spec.Agent != nil {
		workflow.Agents = []v1alpha1.NamedAgent{{Name: statelog.LoneID, Agent: *spec.Agent}}
	}
	source := WorkflowSource(workflow)
	source.Lone, source.External = true, spec.BlockedBy
	return source
}

// Accepted returns the spec in use if the source is the same, and else nil. Such a source must not be checked
// again: a rule of a later release would void the work that was done under it.
func (s *State) Accepted(source statelog.Spec) *Spec {
	if s.Spec != nil && s.Spec.digest == digest(source) {
		return s.Spec
	}
	return nil
}

// Compile makes a source ready for use, or spells out a cycle in it. Package speccheck finds all other faults,
// and must have found none.
func Compile(source statelog.Spec) (*Spec, error) {
	s := &Spec{Spec: source, Agents: compileAgents(source.Agents), digest: digest(source),
		defs: map[string]*Definition{}, rows: map[rowKey]v1alpha1.Transition{}}
	for _, agent := range s.Agents {
		if source.Workspace.Isolated && agent.UsesFiles {
			agent.Slots = 1 // A Pod has one /workspace.
		}
	}
	inputs := digest(source.Inputs)
	var ids []string
	for _, task := range source.Tasks {
		def := s.compileTask(task, inputs)
		s.defs[def.ID] = def
		ids = append(ids, def.ID)
	}
	order, cycle := sortTopologically(ids, func(id string) []string { return s.defs[id].BlockedBy })
	if cycle != nil {
		return nil, cycleError(cycle)
	}
	for _, id := range order {
		s.addToOrder(s.defs[id])
	}
	s.hashItems()
	s.markGates()
	for _, row := range source.Transitions {
		s.rows[rowKey{row.From, row.Event}] = row
	}
	return s, nil
}

func (s *Spec) addToOrder(def *Definition) {
	s.Order = append(s.Order, def)
	for _, blocker := range def.BlockedBy {
		s.defs[blocker].blocks = append(s.defs[blocker].blocks, def.ID)
	}
	if def.Kind == statelog.KindFanOut {
		s.fanOuts = append(s.fanOuts, def)
	}
	if def.Finally {
		s.finally = append(s.finally, def)
	}
}

func (s *Spec) compileTask(task v1alpha1.WorkflowTask, inputsDigest string) *Definition {
	def := &Definition{Work: task.Work, ID: string(task.Name), Kind: statelog.KindPerson,
		BlockedBy: texts(task.BlockedBy), OnDemand: task.OnDemand, applied: s.Lone, external: s.External,
		Finally: task.Finally, forEach: task.ForEach}
	def.Outcomes = Outcomes(task.Work)
	agentHash := ""
	switch {
	case task.Push != nil:
		def.Kind, def.Agent = statelog.KindPush, s.pusher()
	case !task.Human:
		def.Kind = statelog.KindAgent
		def.Agent = s.Agents[string(cmp.Or(task.Agent, s.Spec.Agents[0].Name))]
		agentHash = def.Agent.hash
	}
	if def.Finally {
		def.Timeout = cmp.Or(def.Timeout, defaultFinallyTimeout)
	}
	if def.forEach != nil {
		def.Kind = statelog.KindFanOut
		def.size = len(marshal(def.Work)) + len(marshal(def.Agent))
	}
	def.hash = def.hashWith(agentHash, inputsDigest+def.list())
	def.hashWithoutInputs = def.hashWith(agentHash, "")
	return def
}

func (d *Definition) hashWith(agentHash, inputs string) string {
	parts := []string{d.Description, digest(d.Outcomes), digest(d.OutputSchema), agentHash, inputs,
		digest(sorted(d.BlockedBy)), digest(sorted(d.external)), digest(d.OnDemand)}
	// A field that was added after a release counts only where it is set.
	if d.Finally {
		parts = append(parts, "finally")
	}
	if d.Push != nil {
		parts = append(parts, "push", digest(d.Push))
	}
	if len(d.OutcomeDescriptions) > 0 {
		parts = append(parts, digest(d.OutcomeDescriptions))
	}
	return digest(parts)
}

// list identifies where a fan-out's list comes from. It is empty for any other task.
func (d *Definition) list() string {
	if d.forEach == nil {
		return ""
	}
	return digest([]string{string(d.forEach.Task), d.forEach.Input, d.forEach.Path})
}

// Outcomes returns a task's outcomes, with the default for a person's task filled in.
func Outcomes(work v1alpha1.Work) []string {
	if len(work.Outcomes) > 0 {
		return work.Outcomes
	}
	if work.Human {
		return []string{Approved, Rejected}
	}
	return nil
}

// Passes reports whether a task that completed with the outcome lets its dependents start.
func Passes(work v1alpha1.Work, outcome string) bool {
	all := Outcomes(work)
	return len(all) == 0 || outcome == all[0]
}

// row returns the row that applies to a task's event.
func (s *Spec) row(id, event string) (v1alpha1.Transition, bool) {
	if row, ok := s.rows[rowKey{id, event}]; ok {
		return row, true
	}
	// AnyTask leaves out the row's own target, or a failing handler would handle itself.
	if row, ok := s.rows[rowKey{AnyTask, event}]; ok && string(row.To) != id {
		return row, true
	}
	if event == v1alpha1.EventTimeout {
		return s.row(id, v1alpha1.EventFailed)
	}
	return v1alpha1.Transition{}, false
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

// digest takes an empty list or map for a missing one.
func digest[T any](v T) string {
	data := marshal(v)
	if text := string(data); text == "[]" || text == "{}" {
		data = []byte("null")
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:12])
}

func marshal[T any](v T) []byte {
	data, _ := json.Marshal(v) // Nothing in a spec can fail to marshal.
	return data
}

func texts[T ~string](values []T) []string {
	out := make([]string, len(values))
	for i, value := range values {
		out[i] = string(value)
	}
	return out
}

func sorted(values []string) []string { return slices.Sorted(slices.Values(values)) }
