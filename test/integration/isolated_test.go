package integration

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/plugin/cli"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/gitserver"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// codersRepository returns a workspace's git for harness.Coders.
func codersRepository() string {
	git := gitserver.Start("127.0.0.1", harness.CodersRepository)
	git.Public.Store(true)
	return fmt.Sprintf("{url: %q}", git.URL)
}

// runCoders runs harness.Coders to its end, and checks that all has arrived once.
func runCoders(s *harness.Space, name, git string, crashes func() []harness.Point) {
	GinkgoHelper()
	s.Apply(harness.Coders(name, git, [3]string{}))
	after := func() string { return fmt.Sprint("after crashes at ", crashes()) }
	status := func() v1alpha1.Progress { return s.Workflow(name).Status.Progress }
	Eventually(status, 3*harness.Patience, 100*time.Millisecond).Should(HaveField("Phase", Satisfy(v1alpha1.Phase.Ended)), after)
	Expect(status()).To(HaveField("Phase", v1alpha1.Completed), after)
	Expect(s.Task(name+"-check").Status.Output).To(Equal(harness.CodersResult), after)
}

// pluginOn returns a function that runs the plugin with a standard input, and gives its exit code and both streams.
func pluginOn(s *harness.Space, stdin string) func(ctx context.Context, args ...string) (int, string) {
	config := pluginConfig()
	return func(ctx context.Context, args ...string) (int, string) {
		streams, in, out, errOut := genericiooptions.NewTestIOStreams()
		in.WriteString(stdin)
		code := cli.Run(ctx, append(args, "--namespace", s.Name, "--kubeconfig", config), streams)
		if code != 0 {
			return code, errOut.String()
		}
		return code, out.String()
	}
}

func outputOf(code int, output string) string {
	GinkgoHelper()
	Expect(code).To(BeZero(), output)
	return output
}

var _ = Describe("An isolated workspace", func() {
	It("merges three coders, has them resolve their conflicts, and goes back for a rewind", func(ctx context.Context) {
		s := local.Space(harness.CodersModel())
		runCoders(s, "wf", codersRepository(), func() []harness.Point { return nil })
		Expect(harness.List(s, &corev1.PersistentVolumeClaimList{}).Items).To(BeEmpty())
		Expect(s.Model.Repeats()).To(BeZero())
		Eventually(s.Events).Should(ContainElement(And(
			HaveField("Reason", v1alpha1.ReasonMergeConflict), HaveField("Message", ContainSubstring("in team; the agent is asked")))))
		Eventually(s.Pods).Should(BeEmpty())

		belay := pluginOn(s, "")
		Expect(outputOf(belay(ctx, "diff", "wf"))).To(And(ContainSubstring("+A\n"), ContainSubstring("+B\n"), ContainSubstring("+a\n+b\n+c\n")))
		Expect(outputOf(belay(ctx, "diff", "wf/c"))).To(And(ContainSubstring("c.txt"), Not(ContainSubstring("shared"))))
		Expect(outputOf(belay(ctx, "history", "wf"))).To(ContainSubstring(v1alpha1.ReasonMergeConflict))

		Expect(s.Ask("wf", v1alpha1.ActionRewind, "c", 2)).To(BeEmpty())
		Expect(s.AwaitTask("wf-check-r2", v1alpha1.Completed).Status.Output).To(Equal(harness.CodersResult))
	})

	It("fails a command for a conflict, keeps its files, and retries it from the head", func(ctx context.Context) {
		s, dir := local.Space(done), GinkgoT().TempDir()
		Expect(os.WriteFile(filepath.Join(dir, "list"), []byte("given\n"), 0o644)).To(Succeed())
		// The second task starts with the first, and writes once the first has completed.
		signals := GinkgoT().TempDir()
		belay := pluginOn(s, fmt.Sprintf(`{apiVersion: belay.dev/v1alpha1, kind: AgentWorkflow, metadata: {name: wf}, spec: {
  workspace: {isolated: true},
  agents: [
    {name: one, command: [sh, -c, "until [ -e %[1]s/started ]; do sleep .1; done; echo one >>list"]},
    {name: two, command: [sh, -c, "touch %[1]s/started; until [ -e %[1]s/go ]; do sleep .1; done; echo two >>list; cat list"]}],
  tasks: [{name: one, agent: one}, {name: two, agent: two}]}}`, signals))
		outputOf(belay(ctx, "run", "-f", "-", "--file", filepath.Join(dir, "list"), "--detach"))
		Eventually(s.Phases).Should(HaveKeyWithValue("wf-one", v1alpha1.Completed))
		Expect(os.WriteFile(filepath.Join(signals, "go"), nil, 0o644)).To(Succeed())

		Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status.Message).To(
			ContainSubstring("MergeConflict: its changes conflict with those of other tasks in list"))
		Expect(outputOf(belay(ctx, "diff", "wf"))).To(HaveSuffix(" given\n+one\n"))
		outputOf(belay(ctx, "cp", "wf/two:list", dir))
		Expect(os.ReadFile(filepath.Join(dir, "list"))).To(BeEquivalentTo("given\ntwo\n"))

		_, refusal := belay(ctx, "cp", "wf:list", dir, "--from", "volume")
		Expect(refusal).To(ContainSubstring("is isolated, and so has no volume"))

		Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		Expect(s.AwaitTask("wf-two-r2", v1alpha1.Completed).Status.Output).To(Equal("given\none\ntwo"))
	})

	It("merges the items of a fan-out, and has a failed one go on with its copy", func(ctx context.Context) {
		s := local.Space(done)
		s.ApplyWorkflow(`
workspace: {isolated: true}
inputs: {list: "[1, 2, 3]"}
agents:
- {name: item, command: [sh, -c, 'echo try >>$BELAY_TASK; [ $BELAY_TASK != each.2 ] || [ $(wc -l <each.2) = 2 ]']}
- {name: sum, command: [sh, -c, 'grep -c try *']}
tasks:
- {name: each, agent: item, forEach: {input: list}}
- {name: sum, agent: sum, blockedBy: [each]}`)
		s.AwaitWorkflow("wf", v1alpha1.Failed)
		belay := pluginOn(s, "")
		Expect(outputOf(belay(ctx, "ls", "wf"))).To(And(ContainSubstring("each.1"), Not(ContainSubstring("each.2"))))
		Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		Expect(s.AwaitTask("wf-sum", v1alpha1.Completed).Status.Output).To(Equal("each.1:1\neach.2:2\neach.3:1"))
		Expect(outputOf(belay(ctx, "diff", "wf"))).To(ContainSubstring("--- /dev/null\n+++ b/each.3\n"))
	})

	It("leaves a Pod that is being stopped its lease, so that it can store its files", func(ctx context.Context) {
		s, signals := local.Space(done), GinkgoT().TempDir()
		s.ApplyWorkflow(fmt.Sprintf(`
workspace: {isolated: true}
agents: [{name: a, command: [sh, -c, "echo start >>%[1]s/starts; until [ -e %[1]s/go ]; do sleep .1; done"]}]
tasks: [{name: a}]`, signals))
		pod := &corev1.Pod{Namespace: s.Name, Name: s.Owner("wf-a")}
		starts := filepath.Join(signals, "starts")
		Eventually(starts).Should(BeAnExistingFile())
		// The finalizer stands for the grace period, which a Pod that is on no node does not get.
		s.Patch(pod, `metadata: {finalizers: [example.com/grace]}`)
		DeferCleanup(s.Patch, pod, `metadata: {finalizers: null}`)
		Expect(s.Client.Delete(ctx, pod)).To(Succeed())
		Eventually(s.Pods).Should(ContainElement(HaveField("Name", Not(Equal(pod.Name)))))

		Expect(os.WriteFile(filepath.Join(signals, "go"), nil, 0o644)).To(Succeed())
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(os.ReadFile(filepath.Join(signals, "starts"))).To(BeEquivalentTo("start\n"))
	})

	It("cannot be given a volume's fields, or be switched", func() {
		s := local.Space(done)
		workflow := func(workspace string) string {
			return `{kind: AgentWorkflow, metadata: {name: wf}, spec: {suspend: true, workspace: {` + workspace +
				`}, tasks: [{name: a, human: true, description: Well}]}}`
		}
		Expect(s.TryApply(workflow("isolated: true, size: 1Gi"))).To(MatchError(ContainSubstring("has no volume")))
		s.Apply(workflow("isolated: true"))
		Expect(s.TryApply(workflow("isolated: false"))).To(MatchError(ContainSubstring("workspace.isolated cannot be changed")))
	})

	It("takes the result of a merge from no lease but that merge's", func(ctx context.Context) {
		runner := standIn(ctx, local.Space(done))
		for _, request := range []protocol.Request{
			{Key: "any", Merged: &protocol.Merged{}},
			{Key: protocol.MergedKey(runner.Lease + "1")},
		} {
			Expect(runner.Ask(ctx, request)).Error().To(MatchError(ContainSubstring("needs the key")))
		}
		finish := protocol.Request{Key: protocol.KeyEnd, Finish: &protocol.Finish{Files: "tree:short"}}
		Expect(runner.Ask(ctx, finish)).Error().To(MatchError(ContainSubstring("is not the id of files")))
	})

	It("waits with StoreFull until there is room", func(ctx context.Context) {
		local.Restart(func() { local.Configure = func(o *manager.Options) { o.Store.Quota = 3 << 20 } })
		write := scripted.Use("Bash", scripted.Args{"command": "head -c 2000000 /dev/urandom >large"})
		s := local.Space(scripted.Turns(write, scripted.Say("Done.")))
		const spec = `spec: {workspace: {isolated: true}, agents: [{name: a, tools: [Bash]}], tasks: [{name: a, description: Write.}]}`
		s.Apply(`{kind: AgentWorkflow, metadata: {name: old}, ` + spec + `}`)
		old := s.AwaitWorkflow("old", v1alpha1.Completed)
		s.Apply(`{kind: AgentWorkflow, metadata: {name: wf}, ` + spec + `}`)
		Eventually(func() v1alpha1.Progress { return s.Workflow("wf").Status.Progress }).Should(
			And(HaveField("Reason", v1alpha1.ReasonStoreFull), HaveField("Message", ContainSubstring("its quota of 3Mi"))))
		Expect(s.Client.Delete(ctx, old)).To(Succeed())
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(outputOf(pluginOn(s, "")(ctx, "ls", "wf"))).To(ContainSubstring("large"))
		Expect(s.Model.Count()).To(Equal(4))
	})
})

var _ = Describe("Three coders in an isolated workspace end with the same files", func() {
	// inTurn gives each lane its share of the points that are wanted.
	inTurn := func(lane, lanes int, wanted func(harness.Point) bool) *harness.Tripwire {
		return harness.NewTripwire(func(p harness.Point) bool {
			place := 2*p.N + len(p.Write)
			if p.After {
				place++
			}
			return place%lanes == lane && wanted(p)
		})
	}

	It("when their runners and the Pod that merges are killed around each result, and in their first turns", func() {
		const lanes = 5
		// A task fails once six of its calls have lost their Pod, so no lane may have that many kills at entries.
		wanted := func(p harness.Point) bool { return p.Write == "/requests" || p.Write == "/entries" && p.N <= 2*lanes }
		git := codersRepository()
		var crashes atomic.Int64
		inLanesOf(lanes, harness.CodersModel, func(lane int, s *harness.Space) func() {
			wire := inTurn(lane, lanes, wanted)
			local.Kubelet.SetHook(s.Name, killRunners(wire))
			return func() {
				runCoders(s, "wf", git, wire.Crashes)
				Expect(s.Model.Repeats()).To(BeZero())
				crashes.Add(int64(len(wire.Crashes())))
			}
		})
		AddReportEntry("crashes", crashes.Load())
		Expect(crashes.Load()).To(BeNumerically(">", 30))
	})

	It("when their manager is killed before and after each decision and each new Pod", func() {
		awaitManager()
		local.StopManager()
		DeferCleanup(local.StartManager)
		const lanes = 3
		wanted := func(p harness.Point) bool { return strings.Contains(p.Write, "scopes") || p.Write == "POST pods" }
		git := codersRepository()
		var wires []*harness.Tripwire
		inLanesOf(lanes, harness.CodersModel, func(lane int, s *harness.Space) func() {
			wire := inTurn(lane, lanes, wanted)
			wires = append(wires, wire)
			local.StartCrashing(s, wire)
			return func() { runCoders(s, "wf", git, wire.Crashes) }
		})
		var crashes []harness.Point
		for _, wire := range wires {
			crashes = slices.Concat(crashes, wire.Crashes())
		}
		AddReportEntry("crashes", len(crashes))
		Expect(len(crashes)).To(BeNumerically(">", 20))
	})
})
