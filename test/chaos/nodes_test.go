package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// faultsPerNodeRound is how many of CHAOS_FAULTS pay for one more round of node faults, which takes a minute.
const faultsPerNodeRound = 20

// filesWorkflow has a task that ends before the faults, two that write side by side all through them, and one that
// starts afterwards. Each is described by the workflow's name and its own.
const filesWorkflow = `
kind: AgentWorkflow
metadata: {name: %[1]s}
spec:
  agents: [{name: writer, tools: [Write, Bash], maxTurns: 2000, recovery: {backoff: 200ms}}]
  tasks:
  - {name: first, description: %[1]s-first}
  - {name: left, description: %[1]s-left, blockedBy: [first]}
  - {name: right, description: %[1]s-right, blockedBy: [first]}
  - {name: last, description: %[1]s-last, blockedBy: [left, right]}`

var (
	filesTask = regexp.MustCompile(`<task_description[^>]*>\n(\S+)`)
	longTasks = []string{"-left", "-right"}
)

// nodeRound is a workflow on each node that has no manager, and the faults of nodes that befall them.
type nodeRound struct {
	*harness.Space
	ctx       context.Context
	random    *rand.Rand
	workflows []string
	// calm lets the long tasks end.
	calm atomic.Bool
	// report has a line for each fault.
	report []string
}

func outlastsNodeFaults(ctx context.Context) {
	random := rand.New(rand.NewPCG(uint64(setting("CHAOS_SEED", 1)), 0))
	for range max(1, setting("CHAOS_FAULTS", 0)/faultsPerNodeRound) {
		r := &nodeRound{ctx: ctx, random: random}
		r.Space = cluster.Space(r.model)
		r.play()
	}
}

func (r *nodeRound) model(request *scripted.Request) scripted.Reply {
	task := filesTask.FindStringSubmatch(request.Prompt())[1]
	isLong := slices.ContainsFunc(longTasks, func(end string) bool { return strings.HasSuffix(task, end) })
	if request.Turn() > 0 && (!isLong || r.calm.Load()) {
		return scripted.Say("Written.")
	}
	reply := writeFiles(task, request.Turn()+1)
	reply.Delay = rand.N(300 * time.Millisecond)
	return reply
}

func (r *nodeRound) play() {
	awaitManagers(r.ctx)
	victims := cluster.NodesWithoutManager()
	Expect(victims).To(HaveLen(2), "this spec needs three nodes; run `make down`, and unset BELAY_NODES")
	r.random.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
	undone := r.WatchResults()
	r.start(victims)

	// These two strike together, since each takes as long as a lease.
	r.strike("one node powered off and one cut off", victims, func() {
		cluster.PowerOff(victims[0])
		cluster.Partition(victims[1])
	})
	// All the work is now beside the manager, so that has to move too.
	last := awaitManagers(r.ctx)[0].Spec.NodeName
	r.strike("the manager's node drained", []string{last}, func() { cluster.Drain(last) })

	r.calm.Store(true)
	var breaches []string
	for _, name := range r.workflows {
		breaches = append(breaches, r.audit(name)...)
	}
	Expect(append(breaches, undone()...)).To(BeEmpty())
	Expect(r.Model.Repeats()).To(BeZero())
	AddReportEntry("node faults", strings.Join(r.report, "\n"))
}

// start puts a workflow on each of the nodes. It stays there for as long as it has a Pod.
func (r *nodeRound) start(nodes []string) {
	for _, node := range nodes {
		name := "from-" + node
		cluster.CordonAllBut(node)
		r.Apply(fmt.Sprintf(filesWorkflow, name))
		r.workflows = append(r.workflows, name)
		r.awaitTurns(name, 1)
		cluster.Uncordon(cluster.Nodes()...)
	}
}

// strike lets a fault hit nodes, waits until all the work goes on elsewhere, and brings the nodes back.
func (r *nodeRound) strike(name string, nodes []string, fault func()) {
	By(name)
	Expect(r.podsOn(nodes)).NotTo(BeEmpty(), "the fault would hit nothing")
	time.Sleep(time.Duration(r.random.Int64N(int64(time.Second)))) // The seed chooses the moment within a turn.
	struck := time.Now()
	fault()
	for _, workflow := range r.workflows {
		for _, task := range longTasks {
			Eventually(r.nodeOfTask).WithArguments(workflow + task).ShouldNot(Or(BeEmpty(), BeElementOf(nodes)))
		}
	}
	stall := time.Since(struck).Round(time.Second)
	r.report = append(r.report, fmt.Sprintf("%s: all tasks ran again after %s", name, stall))

	for _, node := range nodes {
		cluster.Recover(node)
	}
	// The old runners get their chance to do harm while the new ones work.
	Eventually(r.podsOn).WithArguments(nodes).Should(BeEmpty())
	for _, workflow := range r.workflows {
		r.awaitTurns(workflow, 2)
	}
}

// nodeOfTask returns "" while a task has no Pod.
func (r *nodeRound) nodeOfTask(task string) string {
	owner := r.Task(task).Status.Owner
	if owner == "" {
		return ""
	}
	return harness.Get(r.Space, owner, &corev1.Pod{}).Spec.NodeName
}

func (r *nodeRound) podsOn(nodes []string) (names []string) {
	for _, pod := range r.Pods() {
		if slices.Contains(nodes, pod.Spec.NodeName) {
			names = append(names, pod.Name)
		}
	}
	return names
}

// awaitTurns waits until each long task of a workflow has made so many more model calls.
func (r *nodeRound) awaitTurns(workflow string, more int) {
	calls := func(task string) int { return len(r.requestsOf(workflow + task)) }
	before := map[string]int{}
	for _, task := range longTasks {
		before[task] = calls(task)
	}
	for _, task := range longTasks {
		Eventually(calls).WithArguments(task).Should(BeNumerically(">=", before[task]+more))
	}
}

func (r *nodeRound) requestsOf(task string) []*scripted.Request {
	return slices.DeleteFunc(r.Requests(task), func(request *scripted.Request) bool {
		return filesTask.FindStringSubmatch(request.Prompt())[1] != task
	})
}

// audit compares a workflow's last volume with its journal, and its losses with what the model was told.
func (r *nodeRound) audit(name string) []string {
	workflow := r.AwaitWorkflow(name, v1alpha1.Completed)
	history, err := r.History(workflow.UID)
	Expect(err).NotTo(HaveOccurred())
	calls, losses := journaledCalls(history)
	files := readFiles(filepath.Join(r.CopyVolume(workflow.Status.Workspace), "workspace"))
	Expect(files).To(HaveKey(name + "-first/latest"))
	breaches := auditFiles(calls, files)

	lostTurns := 0
	for _, declared := range workflow.Spec.Tasks {
		task := name + "-" + string(declared.Name)
		requests := r.requestsOf(task)
		told := strings.Count(string(requests[len(requests)-1].Body), "some files were lost")
		// A task has left two nodes, and each may have cost it a turn.
		if losses[task] > 2 || told != losses[task] {
			breaches = append(breaches, fmt.Sprintf("%s lost %d turns, and was told of %d", task, losses[task], told))
		}
		if attempt := r.Task(task).Status.Attempt; attempt != 1 {
			breaches = append(breaches, fmt.Sprintf("%s needed %d attempts", task, attempt))
		}
		lostTurns += losses[task]
	}
	r.report = append(r.report,
		fmt.Sprintf("%s: %d files from %d tool calls, %d turns lost", name, len(files), len(calls), lostTurns))
	return breaches
}
