package harness

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// Evidence is what a Workload has left outside its status.
type Evidence struct {
	History []protocol.Record
	// Effects is the workspace's file "effects".
	Effects string
	// Events may include those of other workflows.
	Events []corev1.Event
	// Ledger has the namespace's sums by run.
	Ledger []protocol.UsageRow
	// Outages are the times when a manager was killed or cut off from its journal.
	Outages []Span
}

// Span is a stretch of time.
type Span struct{ From, To time.Time }

type audit struct {
	Evidence
	workflow *v1alpha1.AgentWorkflow
	breaches []string
	// runs maps run ids to tasks, and told objects to the reasons of the Events that they should have.
	runs map[string]string
	told map[string][]string
}

// Audit returns each way in which a Workload that has ended broke a promise. Events come last, so
// a caller allows them time.
func (s *Space) Audit(workflow string, evidence Evidence) []string {
	a := &audit{Evidence: evidence, workflow: s.Workflow(workflow), runs: map[string]string{}, told: map[string][]string{}}
	a.results(s)
	a.journal()
	a.calls(s)
	a.ledger(s)
	a.events()
	return a.breaches
}

func (a *audit) breach(format string, args ...any) {
	a.breaches = append(a.breaches, a.workflow.Name+": "+fmt.Sprintf(format, args...))
}

// results: no task is lost or stuck, and no side effect is missing or there twice.
func (a *audit) results(s *Space) {
	if status := a.workflow.Status; status.Phase != v1alpha1.Completed {
		a.breach("it is %s: %s", status.Phase, status.Message)
	}
	want := maps.Clone(workloadOutputs)
	for _, task := range a.workflow.Spec.Tasks {
		if name := string(task.Name); strings.HasPrefix(name, "note") {
			want[name] = "noted"
		}
	}
	for _, task := range List(s, &v1alpha1.AgentTaskList{}, client.MatchingLabels{v1alpha1.LabelWorkflow: a.workflow.Name}).Items {
		name, status := strings.TrimPrefix(task.Name, a.workflow.Name+"-"), task.Status
		if output, known := want[name]; !known || status.Phase != v1alpha1.Completed || status.Output != output || status.Attempt != 1 {
			a.breach("%s is %s in attempt %d with the output %q: %s", name, status.Phase, status.Attempt, status.Output, status.Message)
		}
		delete(want, name)
	}
	if len(want) > 0 {
		a.breach("tasks are lost: %v", want)
	}
	if a.Effects != workloadEffects {
		a.breach("the side effects are %q", a.Effects)
	}
}

func decode[T any](r protocol.Record) (v T) {
	Expect(json.Unmarshal(r.Data, &v)).To(Succeed())
	return v
}

// journal: each entry was written by the holder of its lease, and a task has one output.
func (a *audit) journal() {
	holders, outputs, phases := map[string]string{}, map[string]int{}, map[string]v1alpha1.Phase{}
	reach := func(object string, phase v1alpha1.Phase) {
		if object != "" && cmp.Or(phases[object], v1alpha1.Pending) != phase {
			phases[object], a.told[object] = phase, append(a.told[object], string(phase))
		}
	}
	for _, r := range a.History {
		switch r.Kind {
		case protocol.RecordState:
			record := decode[statelog.Record](r)
			object := a.workflow.Name
			if round := record.Round; round != nil {
				holders[round.Attempt.RunID], a.runs[round.Attempt.RunID] = round.Attempt.Lease.Pod, round.Name
				object = round.Name
			}
			for _, transition := range record.Transitions {
				if transition.Cause == statelog.Answered {
					a.told[object] = append(a.told[object], v1alpha1.ReasonAnswered)
				}
				reach(object, cmp.Or(transition.Phase, v1alpha1.Pending))
				if transition.Cause == statelog.WorkspaceMoved || transition.Cause == statelog.WorkspaceKept {
					a.told[object] = append(a.told[object], string(transition.Cause))
				}
			}
		case protocol.RecordJob:
			reach(r.Task, v1alpha1.Phase(decode[protocol.JobChange](r).Phase))
		case protocol.RecordOutput:
			if outputs[r.Task]++; outputs[r.Task] > 1 {
				a.breach("%s has a second output", r.Task)
			}
		case protocol.RecordCall, protocol.RecordCreated, protocol.RecordTold:
		default:
			entry, holder := decode[protocol.Entry](r), holders[r.RunID]
			if holder == "" || entry.Kind == protocol.EntryToolResult && strings.Contains(entry.Text, "-runner-") && !strings.Contains(entry.Text, holder) {
				a.breach("a stale write was accepted: %s entry %d of %s, while its lease was with %q", entry.Kind, entry.Seq, r.Task, holder)
			}
			if entry.Kind == protocol.EntryRecovery {
				a.told[r.Task] = append(a.told[r.Task], entry.Reason)
			}
		}
	}
}

// calls: the model answered each turn once, unless an outage came before its answer was recorded.
func (a *audit) calls(s *Space) {
	asked := map[string]time.Time{}
	for _, call := range s.Model.Calls() {
		if task := a.runs[call.RunID]; task != "" && !call.Failed {
			turn := fmt.Sprintf("turn %d of %s", call.Turn(), task)
			if first, again := asked[turn]; again && (a.recorded(call.RunID, call.Start) > call.Turn() ||
				!slices.ContainsFunc(a.Outages, func(o Span) bool { return first.Before(o.To) && call.Start.After(o.From) })) {
				a.breach("%s was paid for twice, at %s and at %s, when %d turns were recorded",
					turn, first.Format(time.StampMilli), call.Start.Format(time.StampMilli), a.recorded(call.RunID, call.Start))
			}
			asked[turn] = call.Start
		}
	}
}

// recorded counts the turns of a run whose replies the journal had at a time.
func (a *audit) recorded(run string, at time.Time) int {
	names := map[string]bool{}
	for _, r := range a.History {
		if r.Kind == protocol.RecordCall && r.RunID == run && r.Time.Before(at) {
			if call := decode[protocol.CallSummary](r); call.Error == "" {
				names[call.Name] = true
			}
		}
	}
	return len(names)
}

// events: each transition and recovery step in the journal has one Event, in order.
func (a *audit) events() {
	seen := map[string][]string{}
	// An Event's name ends in its place in the journal.
	for _, e := range slices.SortedFunc(slices.Values(a.Events), func(a, b corev1.Event) int { return strings.Compare(a.Name, b.Name) }) {
		if e.Reason != "Resumed" {
			seen[e.InvolvedObject.Name] = append(seen[e.InvolvedObject.Name], e.Reason)
		}
	}
	for object, told := range a.told {
		if !slices.Equal(seen[object], told) {
			a.breach("%s has the Events %v, and the journal has %v", object, seen[object], told)
		}
	}
}

// WatchResults watches the Space's AgentTasks until the spec ends. The function that it returns lists
// each time that a completed one was deleted or showed anything else.
func (s *Space) WatchResults() func() []string {
	GinkgoHelper()
	var mu sync.Mutex
	var undone []string
	note := func(was any, now v1alpha1.AgentTaskStatus) {
		mu.Lock()
		defer mu.Unlock()
		if task, ok := was.(*v1alpha1.AgentTask); ok && task.Status.Phase == v1alpha1.Completed &&
			(now.Phase != task.Status.Phase || now.Output != task.Status.Output) {
			undone = append(undone, fmt.Sprintf("%s was Completed, and then %q", task.Name, now.Phase))
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	watcher, err := cache.New(s.Config, cache.Options{Scheme: s.Client.Scheme(), DefaultNamespaces: map[string]cache.Config{s.Name: {}}})
	Expect(err).NotTo(HaveOccurred())
	informer, err := watcher.GetInformer(ctx, &v1alpha1.AgentTask{})
	Expect(err).NotTo(HaveOccurred())
	Expect(informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		UpdateFunc: func(was, now any) { note(was, now.(*v1alpha1.AgentTask).Status) },
		DeleteFunc: func(was any) { note(was, v1alpha1.AgentTaskStatus{}) },
	})).Error().NotTo(HaveOccurred())
	go func() { _ = watcher.Start(ctx) }()
	Expect(watcher.WaitForCacheSync(ctx)).To(BeTrue())
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(undone)
	}
}
