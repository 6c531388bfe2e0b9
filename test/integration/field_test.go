package integration

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// These are faults that users have met in other workflow engines.

func restartManager() {
	awaitManager()
	local.StopManager()
	local.StartManager()
	awaitManager()
}

// awaitManager returns once the manager's caches are filled, which is when its gateway answers.
func awaitManager() {
	response, err := http.Get(strings.Replace(local.GatewayURL, "https", "http", 1))
	Expect(err).NotTo(HaveOccurred())
	Expect(response.Body.Close()).To(Succeed())
}

// watchThrough restarts the manager with each event of its watches passing through a function, which
// may hold it back or change it.
func watchThrough(pass func(event string) string) {
	restartWith(func(next http.RoundTripper) http.RoundTripper {
		return harness.Transport(func(r *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			if err == nil && r.URL.Query().Has("watch") {
				body := response.Body
				reader, writer := io.Pipe()
				response.Body = reader
				go func() {
					defer body.Close()
					var err error
					for events := bufio.NewReader(body); err == nil; {
						var event string
						if event, err = events.ReadString('\n'); err == nil {
							_, err = io.WriteString(writer, pass(event))
						}
					}
					writer.CloseWithError(err)
				}()
			}
			return response, err
		})
	})
}

// restartWith has the manager reach the API server through a wrapper until the spec ends.
func restartWith(wrap func(http.RoundTripper) http.RoundTripper) {
	plain := local.Config
	DeferCleanup(restartManager)
	local.Config = rest.CopyConfig(plain)
	local.Config.ContentType = "application/json"
	local.Config.Wrap(wrap)
	defer func() { local.Config = plain }()
	restartManager()
}

var _ = It("A job outlasts the denials of an API server that has just started", func(ctx context.Context) {
	var denied sync.Map
	restartWith(func(next http.RoundTripper) http.RoundTripper {
		return harness.Transport(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "jobs") {
				if _, again := denied.LoadOrStore(r.URL.Path, true); !again {
					r = r.Clone(r.Context())
					r.Header.Set("Impersonate-User", "a user with no roles")
				}
			}
			return next.RoundTrip(r)
		})
	})
	s := local.Space(harness.WorkloadModel)
	local.RunJobs(s)
	runWorkload(ctx, s, "wf", harness.NewTripwire(nil), func() (*journal.Journal, []harness.Span) { return local.Journal, nil }, "")
	Expect(s.Jobs()).To(HaveExactElements(HaveField("Name", ContainSubstring("bg-0001"))))
})

// lagging gives the manager a cache that hears nothing of some kinds between hold and release.
func lagging(kinds ...string) (hold, release func()) {
	var held sync.RWMutex
	watchThrough(func(event string) string {
		for _, kind := range kinds {
			// An owner's kind comes after the start of the metadata, and the object's own before it.
			if head, _, _ := strings.Cut(event, `"metadata"`); strings.Contains(head, `"kind":"`+kind+`"`) {
				held.RLock()
				defer held.RUnlock()
			}
		}
		return event
	})
	release = sync.OnceFunc(held.Unlock)
	return func() { held.Lock(); DeferCleanup(release) }, release
}

// stir has the manager make a pass over a workflow, and returns once it has.
func stir(s *harness.Space) {
	GinkgoHelper()
	Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(ContainSubstring("nothing has failed"))
}

var _ = Describe("A cache that lags", func() {
	It("neither undoes nor reruns a task whose Pod is gone", func() {
		gate := scripted.NewGate()
		s := local.Space(scripted.Turns(scripted.Say("Done.").Behind(gate)))
		hold, release := lagging("AgentTask", "AgentWorkflow")
		undone := s.WatchResults()
		s.ApplyWorkflow(chain)
		s.AwaitWorkflow("wf", v1alpha1.Running)
		Eventually(gate.Reached).Should(Equal(1))
		hold()
		gate.Open()
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Eventually(s.Pods).Should(BeEmpty())

		release()
		stir(s)
		Expect(undone()).To(BeEmpty())
		Expect(s.Pods()).To(BeEmpty())
		Expect(s.Model.Count()).To(Equal(2))
	})

	It("makes no second Pod or AgentTask", func() {
		hold, release := lagging("Pod")
		s := local.Space(done)
		hold()
		s.ApplyWorkflow(chain)
		Eventually(s.Pods).Should(HaveLen(1))
		stir(s)
		stir(s)
		Expect(s.Pods()).To(HaveLen(1))
		release()
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Phases()).To(HaveLen(2))
	})

	It("does not have a new manager take an older spec for an edit", func() {
		s := local.Space(done)
		s.ApplyWorkflow(chain)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		s.ApplyWorkflow(strings.Replace(chain, "Last.", "Edited.", 1))
		s.AwaitWorkflow("wf", v1alpha1.Completed)

		var caughtUp atomic.Bool
		watchThrough(func(event string) string {
			if caughtUp.Load() || !strings.Contains(event, `"tasks":[`) {
				return event
			}
			return strings.NewReplacer("Edited.", "Last.", `"generation":2`, `"generation":1`).Replace(event)
		})
		s.Apply(lone("later", "description: Work., agent: {}"))
		s.AwaitTask("later", v1alpha1.Completed)
		caughtUp.Store(true)
		stir(s)
		Expect(s.Phases()).To(HaveLen(4))
		Expect(s.Model.Count()).To(Equal(4))
	})
})

func setPodStatus(ctx context.Context, pod *corev1.Pod, status corev1.PodStatus) error {
	was := pod.DeepCopy()
	pod.Status = status
	return local.Client.Status().Patch(ctx, pod, client.MergeFrom(was))
}

// besideProxy is a Pod whose injected container never ends.
func besideProxy(agent corev1.ContainerState) corev1.PodStatus {
	return corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{
		{Name: "istio-proxy", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}, {Name: pods.Container, State: agent}}}
}

var _ = Describe("A runner's Pod", func() {
	It("that exits with code 0 and no report, beside a container that never ends, fails its task with that cause", func(ctx context.Context) {
		s := local.Space(done)
		local.Kubelet.SetHook(s.Name, func(pod *corev1.Pod, gateway *protocol.Client, _ func()) bool {
			for leases, err := (protocol.Leases{}), error(nil); err == nil && len(leases.Held) == 0; {
				leases, err = gateway.Sync(ctx, nil)
			}
			_ = setPodStatus(ctx, pod, besideProxy(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}))
			return false
		})
		s.Apply(lone("a", "description: Work., agent: {}"))
		Expect(s.AwaitTask("a", v1alpha1.Failed).Status).To(And(HaveField("Reason", v1alpha1.ReasonTerminated),
			HaveField("Message", MatchRegexp(`5 resumes in a row made no progress.*stop`))))
		Eventually(s.Pods).Should(BeEmpty())
	})

	It("that an injected container keeps running holds up no result, and cuts none", func(ctx context.Context) {
		s := local.Space(done)
		runner, output := standIn(ctx, s), strings.Repeat("x", 5000)
		Expect(setPodStatus(ctx, &s.Pods()[0], besideProxy(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}))).To(Succeed())
		Expect(runner.Ask(ctx, protocol.Request{Key: protocol.KeyEnd, Finish: &protocol.Finish{Output: output}})).Error().NotTo(HaveOccurred())
		Expect(local.Journal.Output(ctx, s.AwaitTask("a", v1alpha1.Completed).Status.RunID)).To(Equal(output))
		Eventually(s.Pods).Should(BeEmpty())
	})

	It("that stays Terminating, as on a dead node, loses its task, and its late writes are refused", func(ctx context.Context) {
		s := local.Space(done)
		zombie := standIn(ctx, s)
		pod := &s.Pods()[0]
		s.Patch(pod, "metadata: {finalizers: [test.example/dead-node]}")
		DeferCleanup(s.Patch, pod, "metadata: {finalizers: null}")
		gate := scripted.NewGate()
		s.Model.SetScript(scripted.Turns(scripted.Say("Done.").Behind(gate)))
		local.Kubelet.SetHook(s.Name, nil)
		s.DeletePod(pod.Name)
		Eventually(gate.Reached).Should(Equal(1))

		Expect(zombie.Append(ctx, protocol.Entry{Seq: 99, Kind: protocol.EntryUser})).To(MatchError(protocol.ErrLeaseLost))
		Expect(zombie.Ask(ctx, protocol.Request{Key: protocol.KeyEnd, Finish: &protocol.Finish{Output: "Late."}})).Error().To(MatchError(protocol.ErrLeaseLost))
		gate.Open()
		Expect(s.AwaitTask("a", v1alpha1.Completed).Status).To(And(HaveField("Output", "Done."), HaveField("Attempt", int32(1))))
	})

	It("that its volume ties to a cordoned node says so, and is replaced when it is deleted", func(ctx context.Context) {
		s := local.Space(done)
		local.Kubelet.SetHook(s.Name, func(pod *corev1.Pod, _ *protocol.Client, _ func()) bool {
			_ = setPodStatus(ctx, pod, corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled,
				Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "1 node(s) were unschedulable"}}})
			return false
		})
		s.ApplyWorkflow(oneReader)
		Eventually(func() v1alpha1.Observed { return s.Workflow("wf").Status.Observed }).Should(
			And(HaveField("Reason", "Unschedulable"), HaveField("Message", ContainSubstring("1 node(s) were unschedulable"))))
		local.Kubelet.SetHook(s.Name, nil)
		s.DeletePod(s.Pods()[0].Name)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
	})
})

var _ = Describe("A workflow", func() {
	It("has a small status however large its results are", func() {
		s := local.Space(scripted.Turns(scripted.Say(strings.Repeat("large ", 30000))))
		s.ApplyWorkflow("agents: [{name: a, recovery: {outputTokens: 64000}}]\ntasks: [" + manyTasks(12) + "]")
		Expect(json.Marshal(s.AwaitWorkflow("wf", v1alpha1.Completed).Status)).To(WithTransform(func(status []byte) int { return len(status) }, BeNumerically("<", 1<<10)))
		Expect(s.Task("wf-t11").Status.Output).To(HaveLen(2 << 10))
	})

	It("keeps to a parallelism of 1 when the manager restarts", func() {
		s := local.Space(scripted.Turns(scripted.Reply{Text: "Done.", Delay: 100 * time.Millisecond}))
		s.ApplyWorkflow("parallelism: 1\nagents: [{name: a}]\ntasks: [" + manyTasks(6) + "]")
		for _, calls := range []int{1, 3} {
			Eventually(s.Model.Count).Should(BeNumerically(">=", calls))
			restartManager()
		}
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect([]int{s.Model.PeakConcurrency(), s.Model.Count()}).To(Equal([]int{1, 6}))
	})

	It("ends when it is cancelled after its running task was deleted", func(ctx context.Context) {
		gate := scripted.NewGate()
		DeferCleanup(gate.Open)
		s := local.Space(scripted.Turns(scripted.Say("Done.").Behind(gate)))
		s.ApplyWorkflow(chain)
		Expect(s.Client.Delete(ctx, s.AwaitTask("wf-first", v1alpha1.Running))).To(Succeed())
		s.Patch(s.Workflow("wf"), "spec: {cancel: true}")
		s.AwaitWorkflow("wf", v1alpha1.Cancelled)
		Eventually(s.Phases).Should(And(HaveLen(2), HaveEach(v1alpha1.Cancelled)))
		Eventually(s.Pods).Should(BeEmpty())
	})

	It("leaves nothing open when it is cancelled between two attempts", func() {
		s := local.Space(scripted.Always(scripted.Fail(503, "overloaded")))
		s.ApplyWorkflow(strings.Replace(oneReader, "description: Work.", "description: Work., retries: 3, retryBackoff: 1h", 1))
		Eventually(func() string { return s.Task("wf-a").Status.Reason }).Should(Equal("Retrying"))
		s.Patch(s.Workflow("wf"), "spec: {cancel: true}")
		s.AwaitWorkflow("wf", v1alpha1.Cancelled)
		Expect(s.Phases()).To(Equal(map[string]v1alpha1.Phase{"wf-a": v1alpha1.Cancelled}))
		Eventually(s.Pods).Should(BeEmpty())
	})

	It("is retried after its deadline with nothing deleted, and keeps what was done", func() {
		s := local.Space(scripted.Route(scripted.When("Last.", scripted.Reply{Stall: true}), scripted.When("First.", scripted.Say("one"))))
		DeferCleanup(s.Model.Close)
		s.ApplyWorkflow(chain)
		Eventually(s.Model.Count).Should(Equal(2))
		s.Patch(s.Workflow("wf"), "spec: {timeout: 1ms}")
		Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status.Reason).To(Equal("Timeout"))

		s.Model.SetScript(done)
		s.Patch(s.Workflow("wf"), "spec: {timeout: 1h}")
		s.Ask("wf", v1alpha1.ActionRetry, "", 0)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Requests("First.")).To(HaveLen(1))
	})
})

var _ = It("A Pod is refused what would take the manager's memory from everyone", func(ctx context.Context) {
	s := local.Space(done)
	runner := standIn(ctx, s)
	// On a busy machine these writes take longer than a silent runner keeps its lease.
	go func() {
		for ctx.Err() == nil {
			_, _ = runner.Client.Sync(ctx, []string{runner.Lease})
		}
	}()
	Expect(runner.Append(ctx, protocol.Entry{Seq: 1, Kind: protocol.EntryUser, Text: strings.Repeat(`\",`, 600000)})).To(Succeed())
	Expect(runner.Client.Sync(ctx, make([]string, 600000))).Error().To(MatchError(ContainSubstring("too large")))
	Expect(runner.Jobs(ctx, protocol.JobQuery{IDs: make([]string, 600000)})).Error().To(
		MatchError(ContainSubstring("more than 500000 JSON values")))
	Expect(runner.Append(ctx, make([]protocol.Entry, 4097)...)).To(MatchError("one write may have 4096 entries"))
	Expect(runner.Append(ctx, protocol.Entry{Seq: 2, Kind: protocol.EntryCheckpoint, Text: strings.Repeat("x", 256)})).To(
		MatchError(ContainSubstring("not one that a runner may write")))

	for seq := range int64(3) {
		Expect(runner.Append(ctx, protocol.Entry{Seq: seq + 2, Kind: protocol.EntryUser, Text: strings.Repeat("x", 43<<20)})).To(Succeed())
	}
	Expect(runner.Load(ctx)).Error().To(MatchError(ContainSubstring("more than 128 MiB of entries")))
})
