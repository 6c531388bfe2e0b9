package integration

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/cli"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// user is a person whom the suite impersonates in one Space.
type user struct {
	v1alpha1.Person
	space *harness.Space
	kube  client.Client
}

var (
	editRoles    = []string{"belay-view", "belay-edit"}
	approverRole = []string{"belay-approver"}
)

// newUser returns once the user's roles are in force.
func newUser(ctx context.Context, s *harness.Space, name string, roles []string, groups ...string) user {
	GinkgoHelper()
	config := rest.CopyConfig(s.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: name, Groups: groups}
	kube := succeeded(client.New(config, client.Options{Scheme: s.Client.Scheme(), Mapper: s.Client.RESTMapper()}))
	for _, role := range roles {
		binding := &rbacv1.RoleBinding{Namespace: s.Name, Name: name + "-" + role,
			RoleRef:  rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}}}
		Expect(s.Client.Create(ctx, binding)).To(Succeed())
	}
	u := user{Name: name, Groups: groups, space: s, kube: kube}
	absent := &v1alpha1.AgentTask{Namespace: s.Name, Name: "absent"}
	Eventually(u.patch).WithArguments(ctx, absent, "{}").Should(MatchError(ContainSubstring("not found")))
	return u
}

// try runs the plugin as the user.
func (u user) try(ctx context.Context, stdin string, args ...string) (code int, printed string) {
	args = append(args, "--as", u.Name)
	for _, group := range u.Groups {
		args = append(args, "--as-group", group)
	}
	return runPlugin(ctx, u.space, stdin, args...)
}

func (u user) does(ctx context.Context, args ...string) string {
	GinkgoHelper()
	code, printed := u.try(ctx, "", args...)
	Expect(code).To(BeZero(), printed)
	return printed
}

func (u user) cannot(ctx context.Context, args ...string) string {
	GinkgoHelper()
	code, printed := u.try(ctx, "", args...)
	Expect(code).To(Equal(1), printed)
	return printed
}

// starts applies the workflow "wf" through the plugin. Its spec is in YAML's flow style.
func (u user) starts(ctx context.Context, spec string) {
	GinkgoHelper()
	workflow := "{apiVersion: belay.dev/v1alpha1, kind: AgentWorkflow, metadata: {name: wf}, spec: " + spec + "}"
	code, printed := u.try(ctx, workflow, "run", "-f", "-", "--detach")
	Expect(code).To(BeZero(), printed)
}

func (u user) patch(ctx context.Context, object client.Object, patch string) error {
	data := succeeded(yaml.ToJSON([]byte("---\n" + patch)))
	return u.kube.Patch(ctx, object, client.RawPatch(types.MergePatchType, data))
}

// approvalBy returns a patch that approves a task as the plugin would for a person.
func approvalBy(person v1alpha1.Person, task *v1alpha1.AgentTask) string {
	answer := v1alpha1.Answer{Question: task.Status.Question.ID, Outcome: "approved"}
	signature := person.Sign(v1alpha1.ActOfAnswer(task.UID, task.Status.RunID, answer))
	return fmt.Sprintf("{metadata: {annotations: {%s: %q}}, spec: {answer: {question: %d, outcome: approved}}}",
		v1alpha1.AnnotationAnsweredBy, signature, answer.Question)
}

func eventMessages(s *harness.Space) (messages []string) {
	for _, event := range s.Events() {
		messages = append(messages, event.Message)
	}
	return messages
}

var _ = Describe("A gate with approvers", func() {
	const gate = "{name: gate, human: true, description: 'Ship it?', blockedBy: [code], " +
		"approvers: {users: [alice], groups: [sre]}},"
	const spec = `{agents: [{name: a, command: [sh, -c, "echo fixed >>fix.txt; echo I have fixed it."]}, {name: b}],
  tasks: [{name: code, agent: a}, ` + gate + ` {name: ship, agent: b, description: Ship., blockedBy: [gate]}]}`
	var (
		s            *harness.Space
		mallory, sam user
	)
	BeforeEach(func(ctx context.Context) {
		s = local.Space(done)
		mallory, sam = newUser(ctx, s, "mallory", editRoles), newUser(ctx, s, "sam", approverRole, "sre")
	})
	closed := func(name, why string) {
		GinkgoHelper()
		Eventually(func() string { return s.AwaitTask(name, v1alpha1.WaitingInput).Status.Message }).
			Should(ContainSubstring(why))
		Expect(s.Model.Count()).To(BeZero())
	}

	It("stays closed to all that an editor can do, and opens for an approver", func(ctx context.Context) {
		mallory.starts(ctx, spec)
		task := s.AwaitTask("wf-gate", v1alpha1.WaitingInput)

		By("the plugin")
		Expect(mallory.cannot(ctx, "approve", "wf")).To(ContainSubstring("takes an answer only from: alice, group sre"))

		By("a plain patch, one in her own name, and one of the task's approvers")
		Expect(mallory.patch(ctx, task, "spec: {answer: {question: 1, outcome: approved}}")).To(Succeed())
		closed("wf-gate", "spec.answer is unnamed")
		Expect(mallory.patch(ctx, task, approvalBy(mallory.Person, task))).To(Succeed())
		closed("wf-gate", "is from mallory")
		Expect(mallory.patch(ctx, task, "spec: {approvers: {users: [mallory]}}")).To(Succeed())
		Eventually(func() []string { return s.Task("wf-gate").Spec.Approvers.Users }).Should(ConsistOf("alice"))

		By("another's name or group")
		Expect(mallory.patch(ctx, task, approvalBy(v1alpha1.Person{Name: "alice"}, task))).
			To(MatchError(ContainSubstring("can only have your own name, which is mallory")))
		Expect(mallory.patch(ctx, task, approvalBy(v1alpha1.Person{Name: "mallory", Groups: []string{"sre"}}, task))).
			To(MatchError(ContainSubstring("can only have your own groups")))

		By("deleting its AgentTask")
		Expect(mallory.kube.Delete(ctx, task)).To(Succeed())
		Eventually(func() types.UID { return s.Task("wf-gate").UID }).ShouldNot(BeElementOf(task.UID, types.UID("")))
		closed("wf-gate", "Ship it?")

		By("edits that loosen it or take it out")
		for _, edit := range []*strings.Replacer{
			strings.NewReplacer("[alice]", "[mallory]"),
			strings.NewReplacer(gate, "", "blockedBy: [gate]", "blockedBy: [code]"),
			strings.NewReplacer("blockedBy: [gate]", "blockedBy: [code]"),
		} {
			mallory.starts(ctx, edit.Replace(spec))
			Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status.Message).To(ContainSubstring("get around approvers"))
		}
		By("such an edit after the manager has forgotten the first spec")
		local.StopManager()
		mallory.starts(ctx, strings.Replace(spec, "[alice]", "[alice, mallory]", 1))
		local.StartManager()
		Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status.Message).To(ContainSubstring("get around approvers"))
		mallory.starts(ctx, spec)
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)

		By("a rewind")
		Expect(mallory.cannot(ctx, "rewind", "wf", "--to", "ship")).To(ContainSubstring(`no task "ship" has run`))
		mallory.does(ctx, "rewind", "wf", "--to", "gate")
		task = s.AwaitTask("wf-gate-r2", v1alpha1.WaitingInput)
		Expect(mallory.patch(ctx, task, "spec: {answer: {question: 1, outcome: approved}}")).To(Succeed())
		closed("wf-gate-r2", "spec.answer is unnamed")

		By("showing the approver the evidence, and taking the answer")
		evidence := And(ContainSubstring("│ I have fixed it."), ContainSubstring("A\tfix.txt"), ContainSubstring("\n+fixed\n"))
		Expect(sam.does(ctx, "status", "wf")).To(And(evidence, ContainSubstring("approvers: alice, group sre")))
		Expect(sam.does(ctx, "evidence", "wf")).To(evidence)
		Expect(sam.does(ctx, "approve", "wf")).To(evidence)
		Expect(s.AwaitWorkflow("wf", v1alpha1.Completed).Status.StartedBy).To(Equal("mallory"))
		Expect(s.Task("wf-gate-r2").Status.AnsweredBy).To(Equal("sam"))

		By("a rewind that would put that approval back, after the approvers were asked again")
		mallory.does(ctx, "tell", "wf/code", "Once more.")
		s.AwaitTask("wf-gate-r3", v1alpha1.WaitingInput)
		Expect(sam.does(ctx, "evidence", "wf")).To(ContainSubstring("by mallory:\n  │ Once more."))
		mallory.does(ctx, "rewind", "wf", "--to", "ship")
		s.AwaitTask("wf-gate-r4", v1alpha1.WaitingInput)
		Expect(s.Model.Count()).To(Equal(1))
	})

	It("lets an approver read the evidence and answer, and nothing else", func(ctx context.Context) {
		mallory.starts(ctx, spec)
		task := s.AwaitTask("wf-gate", v1alpha1.WaitingInput)
		for _, patch := range []string{"spec: {cancel: true}", "spec: {description: Other.}", "spec: {approvers: null}",
			"metadata: {labels: {belay.dev/task: other}}", "metadata: {ownerReferences: null}",
			"metadata: {annotations: {belay.dev/tell.1: more}}"} {
			Expect(sam.patch(ctx, task.DeepCopy(), patch)).To(MatchError(ContainSubstring("change nothing else")), patch)
		}
		Expect(sam.kube.Delete(ctx, task)).To(MatchError(ContainSubstring("forbidden")))
		for _, command := range []string{"cancel wf", "suspend wf", "rewind wf --to code", "tell wf/code more"} {
			Expect(sam.cannot(ctx, strings.Fields(command)...)).To(ContainSubstring("forbidden"), command)
		}
		Expect(sam.cannot(ctx, "logs", "wf/code")).To(ContainSubstring("only the transcript of a task that waits"))
		sam.does(ctx, "reject", "wf")
		s.AwaitWorkflow("wf", v1alpha1.Failed)
		Expect(sam.cannot(ctx, "diff", "wf")).To(ContainSubstring("only work that waits for an answer"))
	})

	It("has the diff of an isolated workspace in what run shows", func(ctx context.Context) {
		workflow := "{apiVersion: belay.dev/v1alpha1, kind: AgentWorkflow, metadata: {name: wf}, spec: " +
			strings.Replace(spec, "{agents:", "{workspace: {isolated: true}, agents:", 1) + "}"
		progress, exited := gbytes.NewBuffer(), make(chan int, 1)
		streams := genericiooptions.IOStreams{In: strings.NewReader(workflow), Out: io.Discard, ErrOut: progress}
		args := []string{"run", "-f", "-", "--namespace", s.Name, "--kubeconfig", pluginConfig()}
		go func() { exited <- cli.Run(ctx, args, streams) }()
		Eventually(progress).Should(gbytes.Say(`(?s)│ I have fixed it\..*\n\+fixed\n`))
		sam.does(ctx, "approve", "wf")
		Eventually(exited).Should(Receive(BeZero()))
	})

	It("stays closed without the policy, also to what was forged before that came", func(ctx context.Context) {
		namespace := &corev1.Namespace{Name: s.Name}
		s.Patch(namespace, "metadata: {labels: {"+harness.LabelNoPolicy+": 'true'}}")
		forged := &v1alpha1.AgentTask{Namespace: s.Name, Name: "forged",
			Spec: v1alpha1.AgentTaskSpec{Human: true, Description: "Go."}}
		forged.Annotations = map[string]string{v1alpha1.AnnotationStartedBy: sam.SignStart(time.Now())}
		Eventually(func() error { return mallory.kube.Create(ctx, forged) }).Should(Succeed())
		Expect(s.AwaitTask("forged", v1alpha1.WaitingInput).Status.StartedBy).To(BeEmpty())

		mallory.starts(ctx, spec)
		task := s.AwaitTask("wf-gate", v1alpha1.WaitingInput)
		Expect(task.Status.Reason).To(Equal(v1alpha1.ReasonPolicyMissing))
		Expect(sam.cannot(ctx, "approve", "wf")).To(ContainSubstring("install the ValidatingAdmissionPolicy belay-names"))
		Expect(mallory.patch(ctx, task, approvalBy(sam.Person, task))).To(Succeed())
		closed("wf-gate", "nothing checks names")

		s.Patch(namespace, "metadata: {labels: {"+harness.LabelNoPolicy+": null}}")
		closed("wf-gate", "spec.answer is unnamed")
		sam.does(ctx, "approve", "wf")
		s.AwaitWorkflow("wf", v1alpha1.Completed)
	})
})

var _ = Describe("A person's name", func() {
	It("is recorded for what they do through the plugin, and for nothing else", func(ctx context.Context) {
		ask := scripted.Use("AskUser", scripted.Args{"question": "Which?"})
		s := local.Space(scripted.Turns(ask, ask, ask, ask))
		alice, bob := newUser(ctx, s, "alice", editRoles), newUser(ctx, s, "bob", editRoles)
		asks := func(name string, id int32) *v1alpha1.AgentTask {
			Eventually(func() *v1alpha1.Question { return s.Task(name).Status.Question }).
				Should(And(Not(BeNil()), HaveField("ID", id)))
			return s.AwaitTask(name, v1alpha1.WaitingInput)
		}
		const spec = "{agents: [{name: a, tools: [AskUser]}], tasks: [{name: a, description: Ask.}]}"
		alice.starts(ctx, spec)
		bob.starts(ctx, spec)
		asks("wf-a", 1)
		bob.does(ctx, "answer", "wf", "The first.")
		Expect(asks("wf-a", 2).Status.AnsweredBy).To(Equal("bob"))
		Expect(alice.patch(ctx, s.Task("wf-a"), "spec: {answer: {question: 2, text: The second.}}")).To(Succeed())
		Expect(asks("wf-a", 3).Status.AnsweredBy).To(BeEmpty())

		alice.does(ctx, "tell", "wf", "Hurry.")
		bob.does(ctx, "cancel", "wf")
		Expect(s.AwaitWorkflow("wf", v1alpha1.Cancelled).Status.Message).To(HaveSuffix("by bob"))
		alice.does(ctx, "retry", "wf")
		asks("wf-a-r2", 1)
		bob.does(ctx, "rewind", "wf", "--to", "a")
		asks("wf-a-r3", 1)
		Expect(alice.does(ctx, "status", "wf")).To(And(ContainSubstring("started by alice"),
			MatchRegexp("Request rewind-.* by bob"), ContainSubstring("Tell 1 by alice was passed on to a")))

		By("plain patches, beside the signatures that are left over")
		Expect(alice.patch(ctx, s.Workflow("wf"), "spec: {cancel: true}")).To(Succeed())
		Expect(s.AwaitWorkflow("wf", v1alpha1.Cancelled).Status.Message).To(HaveSuffix("by an unnamed user"))
		s.Patch(s.Workflow("wf"), "spec: {cancel: null}")
		Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		Expect(s.Workflow("wf").Status.Request.By).To(BeEmpty())

		Expect(alice.does(ctx, "history", "wf")).To(MatchRegexp(`(?s)Applied; by alice.*answered by bob` +
			`.*answered by an unnamed user.*Told; by alice.*Hurry\..*spec.cancel by bob.*Retry; by alice` +
			`.*went back to before wf-a; by bob.*spec.cancel by an unnamed user.*Retry; by an unnamed user`))
		Eventually(eventMessages).WithArguments(s).Should(ContainElements("started by alice", "answered by bob",
			"answered by an unnamed user", ContainSubstring("tell 1 by alice"), HaveSuffix("spec.cancel by bob"),
			HaveSuffix("by alice asks"), HaveSuffix("as bob asks"), HaveSuffix("by an unnamed user asks")))
	})

	It("cannot be put on another's start, and a restore may bring an old one along", func(ctx context.Context) {
		s := local.Space(done)
		bob := newUser(ctx, s, "bob", editRoles)
		create := func(signed time.Time) error {
			task := &v1alpha1.AgentTask{Namespace: s.Name, Name: "t", Spec: v1alpha1.AgentTaskSpec{Human: true, Description: "Go."}}
			alice := v1alpha1.Person{Name: "alice"}
			task.Annotations = map[string]string{
				v1alpha1.AnnotationStartedBy: alice.SignStart(signed), v1alpha1.AnnotationCancelledBy: alice.Sign("old")}
			return bob.kube.Create(ctx, task)
		}
		Expect(create(time.Now())).To(MatchError(ContainSubstring("can only have your own name")))
		Expect(create(time.Now().Add(-time.Hour))).To(Succeed())
		Expect(s.AwaitTask("t", v1alpha1.WaitingInput).Status.StartedBy).To(BeEmpty())
	})
})
