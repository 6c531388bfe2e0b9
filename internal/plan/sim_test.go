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
	"belay.dev/belay/internal/speccheck"
	"belay.dev/belay/internal/statelog"
)

func TestPlan(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Plan")
}

// sim stands for the controller, the journal and the runners around one scope.
type sim struct {
	Gomega
	world   plan.World
	state   *plan.State
	lone    bool
	objects map[statelog.Key]plan.Object
	replies map[int64]protocol.Reply
	// outputs and created have what the journal keeps of each run.
	outputs map[string]string
	created map[string][]protocol.Result
	told    []plan.Event
	last    plan.Decision
	reader  statelog.Reader
	// position is that of the last thing in the journal, which world.Past holds.
	position int64
	asked    int64
	// volumeBusy is true while a job or a Pod keeps the volume from an inspection, and damage is what that finds.
	volumeBusy bool
	damage     string
	// check sees every pass.
	check func(plan.Decision)
}

func newSim(g Gomega) *sim {
	s := &sim{Gomega: g, objects: map[statelog.Key]plan.Object{}, replies: map[int64]protocol.Reply{}}
	s.outputs, s.created = map[string]string{}, map[string][]protocol.Result{}
	s.check = func(plan.Decision) {}
	s.state, _ = plan.Reduce(nil)
	s.world = plan.World{
		Now:     time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		Volume:  plan.Volume{UID: "volume"},
		Runners: []plan.Runner{{Name: "pod", UID: "pod", Pool: "pool", Connected: true}},
		Object: func(key statelog.Key) (plan.Object, bool) {
			object, exists := s.objects[s.objectKey(key)]
			return object, exists
		},
	}
	return s
}

// objectKey has all rounds of a lone task share one AgentTask.
func (s *sim) objectKey(key statelog.Key) statelog.Key {
	if s.lone && key.ID == statelog.LoneID {
		key.Number = 1
	}
	return key
}

// parse reads a workflow's spec. Without agents it gets one that has the task tools.
func parse(text string) v1alpha1.AgentWorkflowSpec {
	GinkgoHelper()
	var spec v1alpha1.AgentWorkflowSpec
	Expect(yaml.UnmarshalStrict([]byte(strings.ReplaceAll(text, "\t", " ")), &spec)).To(Succeed())
	if spec.Agents == nil {
		spec.Agents = []v1alpha1.NamedAgent{{Name: "a", Tools: []v1alpha1.Tool{"TaskCreate", "AskUser"}}}
	}
	for i := range spec.Tasks {
		spec.Tasks[i].Description = cmp.Or(spec.Tasks[i].Description, "Do it.")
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
		if !spec.Workspace.Isolated {
			spec.Agents[i].TasksPerPod = cmp.Or(spec.Agents[i].TasksPerPod, 256)
		}
	}
	s.use(speccheck.Workflow(spec))
}

// startLone applies a lone task. Without an agent, and unless it is a person's, it gets one with no tools.
func startLone(spec v1alpha1.AgentTaskSpec) *sim {
	s := newSim(Default)
	s.applyLone(spec)
	return s
}

func (s *sim) applyLone(spec v1alpha1.AgentTaskSpec) {
	spec.Description = cmp.Or(spec.Description, "Do it.")
	if spec.Agent == nil && !spec.Human {
		spec.Agent = &v1alpha1.Agent{}
	}
	if !s.lone {
		s.lone = true
		s.objects[statelog.Key{ID: statelog.LoneID, Number: 1}] = plan.Object{Name: "main-r1", UID: "main.1", Answer: spec.Answer}
	}
	s.use(speccheck.Task(spec))
}

func (s *sim) use(spec *plan.Spec, err error) {
	s.world.Spec, s.world.Invalid = spec, err
	if spec != nil {
		pools := map[string]plan.Pool{}
		for name := range spec.Agents {
			pools[name] = cmp.Or(s.world.Pools[name], plan.Pool{Key: "pool"})
		}
		pools[plan.MergePool] = cmp.Or(s.world.Pools[plan.MergePool], plan.Pool{Key: "merge"})
		s.world.Pools = pools
	}
	s.settle()
}

// settle decides, and creates objects, until nothing is left to create or to read. It then checks that the journal
// reduces to the state, and goes on from that reduction, as a restarted manager would.
func (s *sim) settle() {
	for more := true; more; more = s.createObjects() || len(s.last.WantedOutputs) > 0 || s.tendVolume() {
		s.world.Now = s.world.Now.Add(time.Millisecond)
		s.pass()
	}
	var records []statelog.Record
	for _, record := range s.world.Past.Records {
		records = append(records, record.Record)
	}
	reduced, err := plan.Reduce(records)
	s.Expect(err).NotTo(HaveOccurred())
	again, err := reduced.Decide(s.world)
	s.Expect(err).NotTo(HaveOccurred())
	s.expectSame(asJSON(again.Records), "null", "deciding again must add nothing")
	s.Expect(again.Events).To(BeEmpty())
	s.Expect(again.Replies).To(BeEmpty())
	s.expectSame(snapshot(reduced), snapshot(s.state), "the journal must reduce to the state")
	s.state = reduced
}

// expectSame is much quicker than a matcher while it passes.
func (s *sim) expectSame(got, want, promise string) {
	if got != want {
		s.Expect(strings.Split(got, "\n")).To(ConsistOf(strings.Split(want, "\n")), promise)
	}
}

func (s *sim) createObjects() (created bool) {
	for _, round := range s.state.Rounds {
		if _, exists := s.world.Object(round.Key); !exists && !round.Retirement.Retired {
			uid := types.UID(fmt.Sprint(round.ID, ".", round.Number))
			s.objects[round.Key] = plan.Object{Name: fmt.Sprintf("%s-r%d", round.ID, round.Number), UID: uid}
			created = true
		}
	}
	return created
}

func (s *sim) pass() {
	if err := s.state.CheckEdit(s.world.Spec); err != nil {
		s.world.Spec, s.world.Invalid = nil, err
	}
	s.inspectVolume()
	var err error
	s.last, err = s.state.Decide(s.world)
	if fault, failed := err.(*plan.Fault); failed { //nolint:errorlint // Decide wraps nothing.
		s.Expect(err).NotTo(HaveOccurred(), string(fault.Stack))
	}
	for _, record := range s.last.Records {
		stored, err := s.reader.Read(protocol.Record{Data: []byte(asJSON(record))})
		s.Expect(err).NotTo(HaveOccurred())
		s.position++
		s.world.Past.Records = append(s.world.Past.Records, plan.PastRecord{Position: s.position, Record: stored})
	}
	for _, output := range s.last.Outputs {
		if output.Created == nil {
			s.outputs[output.Round.Attempt.RunID] = output.Text
		} else {
			s.created[output.Round.Attempt.RunID] = output.Created
		}
	}
	s.world.Outputs = map[string]string{}
	for _, run := range s.last.WantedOutputs {
		s.world.Outputs[run] = s.outputs[run]
	}
	s.told = append(s.told, s.last.Events...)
	s.world.Inbox = slices.DeleteFunc(s.world.Inbox, func(request plan.Request) bool {
		reply, answered := s.last.Replies[request.ID]
		if answered {
			s.replies[request.ID] = reply
		}
		return answered
	})
	s.check(s.last)
}

func asJSON[T any](v T) string {
	data, _ := json.Marshal(v)
	return string(data)
}

// snapshot has a line for the scope and one for each round, with all that is stored and shown of it.
func snapshot(state *plan.State) string {
	lines := []string{asJSON(state.Scope) + asJSON(state.Status)}
	for _, round := range state.Rounds {
		lines = append(lines, asJSON(round.Round)+asJSON(round.Status))
	}
	return strings.Join(lines, "\n")
}

func (s *sim) task(id string) *plan.Round { return s.state.Current(id) }

// file puts a running task's request in the inbox.
func (s *sim) file(id string, request protocol.Request) int64 {
	round := s.task(id)
	s.ExpectWithOffset(2, round.Attempt.Lease.ID).NotTo(BeEmpty(), "%s must have a runner, and is %v", id, round.Status)
	s.asked++
	request.Key = cmp.Or(request.Key, fmt.Sprint(s.asked))
	s.world.Inbox = append(s.world.Inbox, plan.Request{ID: s.asked, Run: round.Attempt.RunID, Request: request})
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

// fetchGives completes the task "fetch" with an output.
func (s *sim) fetchGives(output string) {
	s.ask("fetch", protocol.Request{Finish: &protocol.Finish{Output: output}})
}

func (s *sim) fail(id string) {
	s.ask(id, protocol.Request{Fail: &protocol.Fail{Reason: "Broken", Message: "it broke"}})
}

func (s *sim) wait(d time.Duration) {
	s.world.Now = s.world.Now.Add(d)
	s.settle()
}

// edit changes what a user can say through a task's AgentTask.
func (s *sim) edit(id string, change func(*plan.Object)) {
	key := s.objectKey(s.task(id).Key)
	object := s.objects[key]
	change(&object)
	s.objects[key] = object
	s.settle()
}

func (s *sim) answer(id string, answer v1alpha1.Answer) {
	s.edit(id, func(object *plan.Object) { object.Answer = &answer })
}

func (s *sim) request(action v1alpha1.Action, task string, turn int32) (refusal string) {
	return s.send(v1alpha1.Request{Action: action, Task: task, Turn: turn})
}

func (s *sim) send(request v1alpha1.Request) (refusal string) {
	s.asked++
	request.ID = fmt.Sprint(s.asked)
	s.world.Request = &request
	s.settle()
	s.Expect(s.state.Scope.Request.ID).To(Equal(request.ID), "a request must be acknowledged at once")
	return s.state.Scope.Request.Refusal
}

// prepared lets the Pod that clones or restores the workspace succeed.
func (s *sim) prepared() {
	s.world.Volume.Prepared = true
	s.settle()
	s.world.Volume.Prepared = false
}

// beginSaving starts a checkpoint after a task's turn. The function that it returns completes it.
func (s *sim) beginSaving(id string, turn int32, checkpoint string) (complete func()) {
	s.position++
	mark := plan.Mark{Kind: plan.FilesSaved, Run: s.task(id).Attempt.RunID, Turn: turn, Checkpoint: checkpoint, Begun: s.position}
	if checkpoint == "" {
		mark.Kind = plan.FilesNotSaved
	}
	return func() {
		s.position++
		mark.Position = s.position
		turnEnd := plan.Mark{Kind: plan.TurnEnded, Position: s.position, Run: mark.Run, Turn: turn}
		s.world.Past.Marks = append(s.world.Past.Marks, mark, turnEnd)
	}
}

// save ends a task's turn with a checkpoint. With no id for it, saving fails.
func (s *sim) save(id string, turn int32, checkpoint string) { s.beginSaving(id, turn, checkpoint)() }

// phases lists the current rounds, as in "write/2 Running".
func (s *sim) phases() string {
	var rows []string
	for _, round := range s.state.Rounds {
		if !round.Retirement.Retired {
			rows = append(rows, strings.Replace(fmt.Sprintf("%s/%d %s", round.ID, round.Number, round.Phase), "/1 ", " ", 1))
		}
	}
	slices.Sort(rows)
	return strings.Join(rows, ", ")
}

// events returns the reasons of the Events about a task's rounds, or with "" about the workflow.
func (s *sim) events(id string) (reasons []string) {
	for _, event := range s.told {
		if event.Round == nil && id == "" || event.Round != nil && event.Round.ID == id {
			reasons = append(reasons, event.Reason)
		}
	}
	return reasons
}

func (s *sim) root() string {
	return strings.TrimSpace(string(s.state.Status.Phase) + " " + s.state.Status.Reason)
}

func (s *sim) assignment(id string) protocol.Assignment {
	return s.state.Assignment(s.task(id), s.world.External)
}
