package plan_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
)

func TestPlan(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Plan")
}

// sim stands for the controller and the runners around one scope.
type sim struct {
	Gomega
	world   plan.World
	state   *plan.State
	journal []plan.Change
	objects map[plan.Key]plan.Object
	replies map[int64]protocol.Reply
	notes   []plan.Note
	last    plan.Decision
	asked   int64
	// check sees every pass.
	check func(plan.Decision)
}

func newSim(g Gomega) *sim {
	s := &sim{Gomega: g, objects: map[plan.Key]plan.Object{}, replies: map[int64]protocol.Reply{}, check: func(plan.Decision) {}}
	s.state, _ = plan.Reduce(nil)
	s.world = plan.World{Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Workspace: plan.Volume{UID: "volume"},
		Runners: []plan.Runner{{Name: "pod", UID: "pod", Pool: "pool", Connected: true}},
		Object:  func(key plan.Key) (plan.Object, bool) { o, ok := s.objects[key]; return o, ok }}
	return s
}

// parse reads a workflow's spec. Without agents it gets one that has the task tools.
func parse(text string) v1alpha1.AgentWorkflowSpec {
	GinkgoHelper()
	var spec v1alpha1.AgentWorkflowSpec
	Expect(yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "\t", " ")), &spec)).To(Succeed())
	if spec.Agents == nil {
		spec.Agents = []v1alpha1.NamedAgent{{Name: "a", Agent: v1alpha1.Agent{Tools: []v1alpha1.Tool{"TaskCreate", "AskUser"}}}}
	}
	for i := range spec.Tasks {
		if spec.Tasks[i].Description == "" {
			spec.Tasks[i].Description = "Do it."
		}
	}
	return spec
}

func start(text string) *sim {
	GinkgoHelper()
	s := newSim(Default)
	s.apply(parse(text))
	return s
}

func (s *sim) apply(spec v1alpha1.AgentWorkflowSpec) {
	for i := range spec.Agents {
		spec.Agents[i].TasksPerPod = cmp.Or(spec.Agents[i].TasksPerPod, 256)
	}
	s.use(plan.ForWorkflow(spec))
}

func (s *sim) use(spec *plan.Spec, err error) {
	if s.world.Spec, s.world.Invalid = spec, err; spec != nil {
		s.world.Pools = map[string]plan.Pool{}
		for name := range spec.Agents {
			s.world.Pools[name] = plan.Pool{Key: "pool"}
		}
	}
	s.settle()
}

// settle decides, and creates objects, until nothing is left to create. It then checks that the
// journal reduces to the state, and goes on from that reduction, as a restarted manager would.
func (s *sim) settle() {
	for created := true; created; {
		s.world.Now = s.world.Now.Add(time.Millisecond)
		s.pass()
		created = false
		for _, t := range s.state.Tasks {
			if _, exists := s.objects[t.Key]; !exists && t.Retired.IsZero() {
				object := plan.Object{Name: fmt.Sprintf("%s-r%d", t.ID, t.Round), UID: types.UID(fmt.Sprint(t.ID, ".", t.Round))}
				if first := (plan.Key{ID: t.ID, Round: 1}); t.ID == plan.LoneID && t.Round > 1 {
					object = s.objects[first]
				}
				s.objects[t.Key], created = object, true
			}
		}
	}
	reduced, err := plan.Reduce(s.journal)
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect(snapshot(reduced)).To(Equal(snapshot(s.state)), "the journal must reduce to the state")
	s.state = reduced
	again := s.state.Decide(s.world)
	s.Expect(asJSON(s.state.Changes(again))).To(Equal("null"), "deciding again must add nothing")
	s.Expect(again.Notes).To(BeEmpty())
	s.Expect(again.Replies).To(BeEmpty())
}

func (s *sim) pass() {
	if err := s.state.CheckEdit(s.world.Spec); err != nil {
		s.world.Spec, s.world.Invalid = nil, err
	}
	s.last = s.state.Decide(s.world)
	var changes []plan.Change
	s.Expect(json.Unmarshal([]byte(asJSON(s.state.Changes(s.last))), &changes)).To(Succeed())
	s.journal, s.notes = append(s.journal, changes...), append(s.notes, s.last.Notes...)
	s.world.Inbox = slices.DeleteFunc(s.world.Inbox, func(r plan.Request) bool {
		reply, answered := s.last.Replies[r.ID]
		if answered {
			s.replies[r.ID] = reply
		}
		return answered
	})
	s.check(s.last)
}

func asJSON[T any](v T) string {
	data, _ := json.Marshal(v)
	return string(data)
}

func snapshot(state *plan.State) map[string]string {
	all := map[string]string{"": asJSON(state.Root)}
	for _, t := range state.Tasks {
		all[fmt.Sprint(t.Key)] = asJSON(t.TaskState)
	}
	return all
}

func (s *sim) task(id string) *plan.Task { return s.state.Current(id) }

// file puts a running task's request in the inbox.
func (s *sim) file(id string, request protocol.Request) int64 {
	s.ExpectWithOffset(2, s.task(id).Lease.ID).NotTo(BeEmpty(), "%s must have a runner, and is %v", id, s.task(id).Standing)
	s.asked++
	if request.Key == "" {
		request.Key = fmt.Sprint(s.asked)
	}
	s.world.Inbox = append(s.world.Inbox, plan.Request{ID: s.asked, Run: s.task(id).RunID, Request: request})
	return s.asked
}

func (s *sim) ask(id string, request protocol.Request) protocol.Reply {
	n := s.file(id, request)
	s.settle()
	return s.replies[n]
}

// finish completes tasks in turn. "review:needs-fix" gives an outcome.
func (s *sim) finish(ends ...string) {
	for _, end := range ends {
		id, outcome, _ := strings.Cut(end, ":")
		s.ask(id, protocol.Request{Finish: &protocol.Finish{Outcome: outcome, Output: "output of " + id}})
	}
}

func (s *sim) fail(id string) {
	s.ask(id, protocol.Request{Fail: &protocol.Fail{Reason: "Broken", Message: "it broke"}})
}

func (s *sim) wait(d time.Duration) {
	s.world.Now = s.world.Now.Add(d)
	s.settle()
}

func (s *sim) answer(id string, answer v1alpha1.Answer) {
	object := s.objects[s.task(id).Key]
	object.Answer = &answer
	s.objects[s.task(id).Key] = object
	s.settle()
}

func (s *sim) request(action v1alpha1.Action, task string, turn int32) (refusal string) {
	s.asked++
	s.world.Request = &v1alpha1.Request{ID: fmt.Sprint(s.asked), Action: action, Task: task, Turn: turn}
	s.settle()
	return s.state.Root.Request.Refusal
}

// phases lists the current rounds, as in "write/2 Running".
func (s *sim) phases() string {
	var rows []string
	for _, t := range s.state.Tasks {
		if t.Retired.IsZero() {
			rows = append(rows, strings.Replace(fmt.Sprintf("%s/%d %s", t.ID, t.Round, t.Phase), "/1 ", " ", 1))
		}
	}
	slices.Sort(rows)
	return strings.Join(rows, ", ")
}

// events returns the reasons of the Events about a task's rounds, or with "" about the workflow.
func (s *sim) events(id string) (reasons []string) {
	for _, note := range s.notes {
		if note.Task == nil && id == "" || note.Task != nil && note.Task.ID == id {
			reasons = append(reasons, note.Reason)
		}
	}
	return reasons
}

func (s *sim) root() string {
	return strings.TrimSpace(string(s.state.Root.Phase) + " " + s.state.Root.Reason)
}

func (s *sim) assignment(id string) protocol.Assignment {
	return s.state.Assignment(s.task(id), s.world.External)
}
