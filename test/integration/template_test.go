package integration

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plugin/cli"
	"belay.dev/belay/test/harness"
)

// gated is a workflow that needs no Pod, and goes on until somebody approves it.
const gated = `workflow: {tasks: [{name: ship, human: true, description: Ship it.}]}`

// templateSpace is a Space with a template named "nightly".
type templateSpace struct {
	*harness.Space
	kubeconfig string
}

// withTemplate applies the template, whose spec has the given fields in YAML's flow style.
func withTemplate(s *harness.Space, fields ...string) *templateSpace {
	GinkgoHelper()
	t := &templateSpace{Space: s}
	t.edit(fields...)
	return t
}

func (t *templateSpace) edit(fields ...string) {
	GinkgoHelper()
	t.Apply("---\n{kind: AgentWorkflowTemplate, metadata: {name: nightly}, spec: {" + strings.Join(fields, ", ") + "}}")
}

func (t *templateSpace) template() *v1alpha1.AgentWorkflowTemplate {
	return harness.Get(t.Space, "nightly", &v1alpha1.AgentWorkflowTemplate{})
}

func (t *templateSpace) status() v1alpha1.AgentWorkflowTemplateStatus { return t.template().Status }

func (t *templateSpace) awaitStatus() {
	GinkgoHelper()
	Eventually(t.status).Should(HaveField("ObservedGeneration", t.template().Generation))
}

// runs returns the phase of each run, by name.
func (t *templateSpace) runs() map[string]v1alpha1.Phase {
	phases := map[string]v1alpha1.Phase{}
	list := harness.List(t.Space, &v1alpha1.AgentWorkflowList{}, client.MatchingLabels{v1alpha1.LabelTemplate: "nightly"})
	for _, run := range list.Items {
		phases[run.Name] = run.Status.Phase
	}
	return phases
}

// trigger returns a delivery with inputs such as "repo=shop".
func (t *templateSpace) trigger(key string, inputs ...string) journal.Trigger {
	trigger := journal.Trigger{
		Template: types.NamespacedName{Namespace: t.Name, Name: "nightly"},
		Key:      key, Source: "webhook " + key, Time: time.Now(), Inputs: map[string]string{},
	}
	for _, input := range inputs {
		name, value, _ := strings.Cut(input, "=")
		trigger.Inputs[name] = value
		trigger.Untrusted = append(trigger.Untrusted, name)
	}
	return trigger
}

// deliver adds a trigger as a webhook does, and returns the name of its run.
func (t *templateSpace) deliver(ctx context.Context, key string, inputs ...string) string {
	GinkgoHelper()
	stored, _, err := local.Journal.AddTrigger(ctx, t.trigger(key, inputs...))
	Expect(err).NotTo(HaveOccurred())
	return stored.Run
}

// finish approves a gated run.
func (t *templateSpace) finish(ctx context.Context, run string) {
	GinkgoHelper()
	Eventually(func() v1alpha1.Phase {
		t.Approve(ctx, run)
		return t.Workflow(run).Status.Phase
	}).Should(Equal(v1alpha1.Completed))
}

func (t *templateSpace) awaitQueued(run string) {
	GinkgoHelper()
	Eventually(t.Workflow).WithArguments(run).Should(HaveField("Status.Reason", v1alpha1.ReasonQueued))
}

// belay runs the plugin, and returns what it prints. The error has its standard error.
func (t *templateSpace) belay(ctx context.Context, args ...string) (string, error) {
	if t.kubeconfig == "" {
		t.kubeconfig = pluginConfig()
	}
	var out, errOut bytes.Buffer
	streams := genericiooptions.IOStreams{In: &bytes.Buffer{}, Out: &out, ErrOut: &errOut}
	if cli.Run(ctx, slices.Concat(args, []string{"-n", t.Name, "--kubeconfig", t.kubeconfig}), streams) != 0 {
		return out.String(), fmt.Errorf("%s", &errOut)
	}
	return strings.TrimSpace(out.String()), nil
}

// start starts a run with the plugin, and returns its name.
func (t *templateSpace) start(ctx context.Context, args ...string) string {
	GinkgoHelper()
	out := succeeded(t.belay(ctx, append([]string{"run", "--template", "nightly", "--detach"}, args...)...))
	return strings.TrimPrefix(out, "agentworkflow/")
}

const repoParameter = `parameters: [{name: repo}, {name: since, default: 1d}]`

var _ = Describe("A template", func() {
	It("starts one run for a trigger however often it comes, which no edit or deletion touches", func(ctx context.Context) {
		t := withTemplate(local.Space(done), repoParameter, gated)
		name := t.deliver(ctx, "first", "repo=shop")
		Expect(t.deliver(ctx, "first", "repo=other")).To(Equal(name))
		run := t.AwaitWorkflow(name, v1alpha1.WaitingInput)
		Expect(run.Spec.Inputs).To(Equal(map[string]v1alpha1.Text{"repo": "shop", "since": "1d"}))
		Expect(run.Spec.UntrustedInputs).To(ConsistOf("repo"))
		Expect(run.OwnerReferences).To(BeEmpty())
		Eventually(t.status).Should(And(
			HaveField("LastRun", HaveValue(And(HaveField("Name", name), HaveField("Phase", v1alpha1.WaitingInput)))),
			HaveField("Active", BeEquivalentTo(1)),
			HaveField("Triggers", ConsistOf(HaveField("Run", name)))))
		Expect(t.Reasons("nightly")()).To(ConsistOf(v1alpha1.ReasonRunStarted))

		t.edit(strings.Replace(gated, "Ship it.", "Hold it.", 1))
		t.awaitStatus()
		Expect(t.Client.Delete(ctx, t.template())).To(Succeed())
		t.deliver(ctx, "late")
		Eventually(t.Reasons("nightly")).Should(ContainElement(v1alpha1.ReasonTemplateDeleted))
		t.finish(ctx, name)
		Expect(t.Workflow(name).Generation).To(BeEquivalentTo(1))
		Expect(t.runs()).To(HaveLen(1))
	})

	It("says why a trigger started nothing, and stays ready unless it is invalid itself", func(ctx context.Context) {
		t := withTemplate(local.Space(done), repoParameter, gated)
		shows := func(reason, message, ready string) {
			GinkgoHelper()
			Eventually(t.status).Should(And(
				HaveField("Triggers", ContainElement(HaveField("Reason", reason))),
				HaveField("Message", ContainSubstring(message)),
				HaveField("Conditions", ContainElement(And(HaveField("Type", "Ready"), HaveField("Status", BeEquivalentTo(ready)))))))
		}
		t.deliver(ctx, "bare")
		shows(v1alpha1.ReasonInvalidInputs, `parameter "repo" has no default`, "True")

		t.edit(repoParameter, gated, "suspend: true")
		t.deliver(ctx, "paused", "repo=shop")
		shows(v1alpha1.ReasonSuspended, "suspended", "True")

		t.edit(`parameters: [{name: repo, default: 3.10}]`, gated)
		t.deliver(ctx, "broken", "repo=shop")
		shows(v1alpha1.ReasonInvalidSpec, "spec.parameters[repo].default has a bare number", "False")
		Expect(t.runs()).To(BeEmpty())
	})

	It("starts a run for each request, even while it is suspended", func() {
		t := withTemplate(local.Space(done), gated, "suspend: true")
		ask := func(id, action string) *v1alpha1.RequestStatus {
			t.Patch(t.template(), fmt.Sprintf(`{metadata: {annotations: {%s: '{"id": %q, "action": %q}'}}}`,
				v1alpha1.AnnotationRequest, id, action))
			Eventually(t.status).Should(HaveField("Request", HaveValue(HaveField("ID", id))))
			return t.status().Request
		}
		Expect(ask("1", "Run").Refusal).To(BeEmpty())
		Expect(ask("2", "Retry").Refusal).To(ContainSubstring("takes only"))
		Expect(ask("1", "Run").Refusal).To(BeEmpty())
		Expect(ask("3", "Run").Refusal).To(BeEmpty())
		Eventually(t.status).Should(HaveField("Triggers", HaveLen(3)))
		Expect(t.runs()).To(HaveLen(2))
	})

	It("queues runs in order and up to a bound, with no clock running, and drains when deleted", func(ctx context.Context) {
		t := withTemplate(local.Space(done), repoParameter, gated, `concurrency: {policy: Queue, by: repo, maxQueued: 3}`)
		first, second := t.deliver(ctx, "1", "repo=shop"), t.deliver(ctx, "2", "repo=shop")
		t.awaitQueued(second)
		third := t.start(ctx, "--input", "repo=shop")
		fourth := t.deliver(ctx, "4", "repo=shop")
		t.deliver(ctx, "5", "repo=shop")
		other := t.deliver(ctx, "6", "repo=blog")
		Eventually(t.runs).Should(Equal(map[string]v1alpha1.Phase{
			first: v1alpha1.WaitingInput, other: v1alpha1.WaitingInput,
			second: v1alpha1.Pending, third: v1alpha1.Pending, fourth: v1alpha1.Pending,
		}))
		Eventually(t.status).Should(And(HaveField("Queued", BeEquivalentTo(3)),
			HaveField("Triggers", ContainElement(HaveField("Reason", v1alpha1.ReasonQueueFull)))))
		Expect(t.belay(ctx, "run", "--template", "nightly", "--input", "repo=shop")).Error().
			To(MatchError(ContainSubstring("the queue is full")))
		Expect(scopesInJournal(ctx)).NotTo(ContainElement(t.Workflow(second).UID))

		By("letting a cancelled run give up its place, and a retry take it again")
		succeeded(t.belay(ctx, "cancel", second))
		t.AwaitWorkflow(second, v1alpha1.Cancelled)
		t.finish(ctx, first)
		t.AwaitWorkflow(third, v1alpha1.WaitingInput)
		succeeded(t.belay(ctx, "retry", second))
		t.awaitQueued(second)

		Expect(t.Client.Delete(ctx, t.template())).To(Succeed())
		t.finish(ctx, third)
		t.AwaitWorkflow(second, v1alpha1.WaitingInput)
		Expect(t.Workflow(second).Status.Request.Refusal).To(BeEmpty())
		Expect(t.Workflow(fourth).Status.StartTime).To(BeNil())
		t.finish(ctx, second)
		t.finish(ctx, fourth)
	})

	It("lets a queued run start that has lost its label, unless it was cancelled", func(ctx context.Context) {
		t := withTemplate(local.Space(done), gated, `concurrency: {policy: Queue}`)
		t.deliver(ctx, "1")
		cancelled, waiting := t.deliver(ctx, "2"), t.deliver(ctx, "3")
		t.awaitQueued(waiting)
		t.Patch(t.Workflow(cancelled), `spec: {cancel: true}`)
		t.AwaitWorkflow(cancelled, v1alpha1.Cancelled)
		for _, run := range []string{cancelled, waiting} {
			t.Patch(t.Workflow(run), `metadata: {labels: {belay.dev/template: null}}`)
		}
		t.AwaitWorkflow(waiting, v1alpha1.WaitingInput)
		Expect(scopesInJournal(ctx)).NotTo(ContainElement(t.Workflow(cancelled).UID))
	})

	It("skips a trigger while a run is active, though the cache does not have that run yet", func(ctx context.Context) {
		hold, release := lagging("AgentWorkflow")
		t := withTemplate(local.Space(done), gated, `concurrency: {policy: Skip}`)
		t.awaitStatus()
		hold()
		first := t.deliver(ctx, "1")
		Eventually(t.status).Should(HaveField("Triggers", HaveLen(1)))
		t.deliver(ctx, "2")
		Eventually(t.status).Should(HaveField("Reason", v1alpha1.ReasonRunSkipped))
		release()
		Expect(t.belay(ctx, "run", "--template", "nightly")).Error().To(MatchError(ContainSubstring(first + " has not ended")))
		Expect(t.runs()).To(HaveLen(1))

		t.finish(ctx, first)
		t.AwaitWorkflow(t.deliver(ctx, "3"), v1alpha1.WaitingInput)
	})

	It("cancels the run that a newer one replaces, and starts that one afterwards", func(ctx context.Context) {
		t := withTemplate(local.Space(done), repoParameter, gated, `concurrency: {policy: Replace, by: repo}`)
		old, other := t.deliver(ctx, "1", "repo=shop"), t.deliver(ctx, "2", "repo=blog")
		t.AwaitWorkflow(old, v1alpha1.WaitingInput)
		newer := t.start(ctx, "--input", "repo=shop")
		t.AwaitWorkflow(newer, v1alpha1.WaitingInput)
		Expect(t.Workflow(old)).To(And(HaveField("Status.Phase", v1alpha1.Cancelled),
			HaveField("Annotations", HaveKeyWithValue(v1alpha1.AnnotationDisplaced, "replaced by run "+newer))))
		t.AwaitWorkflow(other, v1alpha1.WaitingInput)
	})

	It("is run by the plugin, which checks the inputs first and may stop waiting", func(ctx context.Context) {
		t := withTemplate(local.Space(done), repoParameter, `workflow: {agents: [{name: a}], tasks: [{name: t, description: Go.}]}`)
		run := func(args ...string) (string, error) {
			return t.belay(ctx, append([]string{"run", "--template", "nightly"}, args...)...)
		}
		Expect(run()).Error().To(MatchError(ContainSubstring(`parameter "repo" has no default`)))
		Expect(run("--input", "rpeo=x")).Error().To(MatchError(ContainSubstring("which has repo, since")))
		Expect(run("--input", "repo")).Error().To(MatchError(ContainSubstring("is not NAME=VALUE")))
		Expect(t.runs()).To(BeEmpty())
		Expect(run("--input", "repo=a=b, c")).To(Equal("Done."))
		Expect(t.Requests("a=b, c")).To(HaveLen(1))
		Expect(t.belay(ctx, "graph", "--template", "nightly")).To(ContainSubstring(`n0["t"]`))

		t.edit(gated)
		Expect(run("--timeout", "200ms")).Error().To(MatchError(ContainSubstring("has not ended within 200ms")))
		Eventually(t.runs).Should(ConsistOf(v1alpha1.Completed, v1alpha1.WaitingInput))
	})

	It("shows that a quota holds up a trigger, whose run starts once there is room", func(ctx context.Context) {
		t := withTemplate(local.Space(done), gated)
		none := corev1.ResourceList{"count/agentworkflows.belay.dev": resource.MustParse("0")}
		quota := &corev1.ResourceQuota{Namespace: t.Name, Name: "runs", Spec: corev1.ResourceQuotaSpec{Hard: none}}
		Expect(t.Client.Create(ctx, quota)).To(Succeed())
		quota.Status = corev1.ResourceQuotaStatus{Hard: none, Used: none}
		Expect(t.Client.Status().Update(ctx, quota)).To(Succeed())
		probe := &v1alpha1.AgentWorkflow{Namespace: t.Name, Name: "probe", Spec: t.template().Spec.Workflow}
		Eventually(func() error { return t.Client.Create(ctx, probe.DeepCopy(), client.DryRunAll) }).
			Should(MatchError(ContainSubstring("exceeded quota")))

		run := t.deliver(ctx, "1")
		Eventually(t.status).Should(And(HaveField("Reason", v1alpha1.ReasonCreateFailed), HaveField("Message", ContainSubstring("exceeded quota"))))
		Expect(t.Client.Delete(ctx, quota)).To(Succeed())
		t.AwaitWorkflow(run, v1alpha1.WaitingInput)
		Eventually(t.status).Should(HaveField("Reason", v1alpha1.ReasonUsable))
	})

	It("is refused a name that cannot be a label", func() {
		name := strings.Repeat("n", 64)
		Expect(local.Space(done).TryApply("---\n{kind: AgentWorkflowTemplate, metadata: {name: " + name + "}, spec: {" + gated + "}}")).
			To(MatchError(ContainSubstring("at most 63 characters")))
	})
})

var _ = It("The plugin's --input sets the inputs of a file's workflow before it is checked", func(ctx context.Context) {
	t := &templateSpace{Space: local.Space(done)}
	file := filepath.Join(GinkgoT().TempDir(), "wf.yaml")
	Expect(os.WriteFile(file, []byte(`apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata: {name: wf}
spec:
  inputs: {kept: a, version: old}
  workspace: {git: {url: "https://git.test/a", revisionInput: ref}}
  tasks: [{name: ship, human: true, description: Ship it.}]`), 0o600)).To(Succeed())
	Expect(t.belay(ctx, "run", "-f", file, "--detach")).Error().To(MatchError(ContainSubstring(`"ref", which is not an input`)))
	Expect(t.belay(ctx, "run", "-f", file, "--detach", "--input", "ref=main", "--input", "version=3.10")).To(Equal("agentworkflow/wf"))
	Expect(t.AwaitWorkflow("wf", v1alpha1.WaitingInput).Spec.Inputs).To(
		Equal(map[string]v1alpha1.Text{"kept": "a", "ref": "main", "version": "3.10"}))
})
