package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

// Key is the provider key of every Space's model.
const Key = "sk-test-0f3a9c71d2e84b56"

// Patience bounds each wait. It says nothing about speed.
const Patience = 60 * time.Second

func init() {
	SetDefaultEventuallyTimeout(Patience)
	SetDefaultEventuallyPollingInterval(40 * time.Millisecond)
}

// Space is a namespace that enforces Pod Security "restricted", with a scripted model as the
// AgentModel "default". It is deleted after the spec.
type Space struct {
	*Cluster
	Name  string
	Model *scripted.Server
}

// Space returns a new Space. The model refuses a wrong key, and what options add.
func (c *Cluster) Space(script scripted.Script, options ...scripted.Options) *Space {
	GinkgoHelper()
	namespace := &corev1.Namespace{GenerateName: "test-",
		Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}
	Expect(c.Client.Create(context.Background(), namespace)).To(Succeed())
	s := &Space{Cluster: c, Name: namespace.Name}
	s.Model = s.StartModel(script, options...)
	DeferCleanup(func(ctx context.Context) {
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Print(s.Dump())
		}
		for _, kind := range []client.Object{&v1alpha1.AgentWorkflowTemplate{}, &v1alpha1.AgentWorkflow{}, &v1alpha1.AgentTask{}, &v1alpha1.AgentModel{}, &corev1.Pod{}} {
			Expect(c.Client.DeleteAllOf(ctx, kind, client.InNamespace(s.Name))).To(Succeed())
		}
		Expect(c.Client.Delete(ctx, namespace)).To(Succeed())
	})
	account := &corev1.ServiceAccount{Namespace: s.Name, Name: "default"}
	Expect(client.IgnoreAlreadyExists(c.Client.Create(context.Background(), account))).To(Succeed())
	s.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: provider}, stringData: {key: ` + Key + `}}`)
	s.SetModel("default", s.Model, scripted.Anthropic, "")
	return s
}

// StartModel starts a model that Belay can reach, until the spec ends.
func (c *Cluster) StartModel(script scripted.Script, options ...scripted.Options) *scripted.Server {
	listener, err := net.Listen("tcp", c.Host+":0")
	Expect(err).NotTo(HaveOccurred())
	o := append(options, scripted.Options{})[0]
	o.Key = Key
	server := scripted.Listen(listener, script, o)
	DeferCleanup(server.Close)
	return server
}

// SetModel applies an AgentModel. more is further fields of its spec, in YAML's flow style.
func (s *Space) SetModel(name string, server *scripted.Server, api scripted.API, more string) {
	GinkgoHelper()
	s.Apply(fmt.Sprintf(`{kind: AgentModel, metadata: {name: %s}, spec: {api: %s, model: scripted, baseURL: %q,
		apiKeySecretRef: {name: provider, key: key}, %s}}`, name, api, server.BaseURL(api), more))
}

// TryApply applies YAML documents as kubectl would. apiVersion defaults to Belay's, and tabs to spaces.
func (s *Space) TryApply(documents string) error {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(strings.ReplaceAll(documents, "\t", "  ")))
	for {
		object := &unstructured.Unstructured{}
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(document) > 0 {
			Expect(utiljson.Unmarshal(document, &object.Object)).To(Succeed()) // which keeps large integers exact
		}
		if object.Object == nil {
			continue
		}
		if object.GetAPIVersion() == "" {
			object.SetAPIVersion(v1alpha1.GroupVersion.String())
		}
		object.SetNamespace(s.Name)
		if err := s.Client.Apply(context.Background(), client.ApplyConfigurationFromUnstructured(object),
			client.FieldOwner("test"), client.ForceOwnership); err != nil {
			return err
		}
	}
}

// Apply is TryApply that must succeed.
func (s *Space) Apply(documents string) {
	GinkgoHelper()
	Expect(s.TryApply(documents)).To(Succeed())
}

// ApplyWorkflow applies the workflow "wf" with a spec whose fields are each on lines of their own.
func (s *Space) ApplyWorkflow(spec string) {
	GinkgoHelper()
	s.Apply("kind: AgentWorkflow\nmetadata: {name: wf}\nspec:" + strings.ReplaceAll("\n"+spec, "\n", "\n "))
}

// Patch merges YAML into an object that has been read.
func (s *Space) Patch(object client.Object, patch string) {
	GinkgoHelper()
	data, err := yaml.ToJSON([]byte("---\n" + patch))
	Expect(err).NotTo(HaveOccurred())
	Expect(s.Client.Patch(context.Background(), object, client.RawPatch(types.MergePatchType, data))).To(Succeed())
}

// Get reads an object into blank, which stays blank if there is none.
func Get[T client.Object](s *Space, name string, blank T) T {
	GinkgoHelper()
	Expect(client.IgnoreNotFound(s.Client.Get(context.Background(), client.ObjectKey{Namespace: s.Name, Name: name}, blank))).To(Succeed())
	return blank
}

// List reads the namespace's objects of one kind.
func List[T client.ObjectList](s *Space, list T, options ...client.ListOption) T {
	GinkgoHelper()
	Expect(s.Client.List(context.Background(), list, append(options, client.InNamespace(s.Name))...)).To(Succeed())
	return list
}

// Workflow returns a workflow, or a blank one.
func (s *Space) Workflow(name string) *v1alpha1.AgentWorkflow {
	return Get(s, name, &v1alpha1.AgentWorkflow{})
}

// Task returns a task, or a blank one.
func (s *Space) Task(name string) *v1alpha1.AgentTask { return Get(s, name, &v1alpha1.AgentTask{}) }

// Phases returns the phase of every task, by name.
func (s *Space) Phases() map[string]v1alpha1.Phase {
	phases := map[string]v1alpha1.Phase{}
	for _, task := range List(s, &v1alpha1.AgentTaskList{}).Items {
		phases[task.Name] = task.Status.Phase
	}
	return phases
}

// Pods returns the Pods that Belay has made.
func (s *Space) Pods() []corev1.Pod {
	return List(s, &corev1.PodList{}, client.HasLabels{v1alpha1.LabelScope}).Items
}

// AwaitWorkflow waits for a phase that describes the present spec.
func (s *Space) AwaitWorkflow(name string, phase v1alpha1.Phase) (w *v1alpha1.AgentWorkflow) {
	GinkgoHelper()
	await(name, phase, func() (client.Object, v1alpha1.Progress) { w = s.Workflow(name); return w, w.Status.Progress })
	return w
}

// AwaitTask waits for a phase that describes the present spec.
func (s *Space) AwaitTask(name string, phase v1alpha1.Phase) (t *v1alpha1.AgentTask) {
	GinkgoHelper()
	await(name, phase, func() (client.Object, v1alpha1.Progress) { t = s.Task(name); return t, t.Status.Progress })
	return t
}

func await(name string, phase v1alpha1.Phase, read func() (client.Object, v1alpha1.Progress)) {
	GinkgoHelper()
	Eventually(func() error {
		object, status := read()
		if status.Phase != phase || status.ObservedGeneration != object.GetGeneration() {
			return fmt.Errorf("%s is %q and not %s: %s", name, status.Phase, phase, status.Message)
		}
		return nil
	}).Should(Succeed())
}

// Ask sets the request annotation of a workflow, and returns the refusal once it is acknowledged.
func (s *Space) Ask(workflow string, action v1alpha1.Action, task string, turn int) string {
	GinkgoHelper()
	id := fmt.Sprint(time.Now().UnixNano())
	s.Patch(s.Workflow(workflow), fmt.Sprintf(`{metadata: {annotations: {%s: '{"id": %q, "action": %q, "task": %q, "turn": %d}'}}}`,
		v1alpha1.AnnotationRequest, id, action, task, turn))
	Eventually(func() *v1alpha1.RequestStatus { return s.Workflow(workflow).Status.Request }).Should(And(Not(BeNil()), HaveField("ID", id)))
	return s.Workflow(workflow).Status.Request.Refusal
}

// Events returns Belay's Events, oldest first.
func (s *Space) Events() []corev1.Event {
	events := List(s, &corev1.EventList{}, client.MatchingFields{"source": "belay"}).Items
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return a.EventTime.Compare(b.EventTime.Time) })
	return events
}

// Reasons returns a function that gives the reasons of the Events about an object, for Eventually.
func (s *Space) Reasons(name string) func() []string {
	return func() (reasons []string) {
		for _, e := range s.Events() {
			if e.InvolvedObject.Name == name {
				reasons = append(reasons, e.Reason)
			}
		}
		return reasons
	}
}

// Requests returns the model's requests that mention text in their system prompt or first message.
func (s *Space) Requests(text string) (requests []*scripted.Request) {
	for _, call := range s.Model.Calls() {
		if call.Mentions(text) {
			requests = append(requests, call.Request)
		}
	}
	return requests
}

// DeletePod deletes a Pod with no grace.
func (s *Space) DeletePod(name string) {
	GinkgoHelper()
	Expect(s.Client.Delete(context.Background(), &corev1.Pod{Namespace: s.Name, Name: name},
		client.GracePeriodSeconds(0))).To(Succeed())
}

// Owner waits until a runner has the task, and returns its Pod's name.
func (s *Space) Owner(task string) (pod string) {
	GinkgoHelper()
	Eventually(func() string { pod = s.Task(task).Status.Owner; return pod }).ShouldNot(BeEmpty())
	return pod
}

// Dump describes the namespace, for a failed spec.
func (s *Space) Dump() string {
	var out strings.Builder
	for _, w := range List(s, &v1alpha1.AgentWorkflowList{}).Items {
		fmt.Fprintln(&out, "workflow", w.Name, w.Status.Phase, w.Status.Reason, w.Status.Message)
	}
	for _, t := range List(s, &v1alpha1.AgentTaskList{}).Items {
		fmt.Fprintf(&out, "task %s %s %s %s owner=%s output=%.200q\n", t.Name, t.Status.Phase, t.Status.Reason, t.Status.Message, t.Status.Owner, t.Status.Output)
	}
	for _, pod := range s.Pods() {
		fmt.Fprintln(&out, "pod", pod.Name, pod.Status.Phase)
	}
	for _, e := range s.Events() {
		fmt.Fprintln(&out, "event", e.EventTime.Format("05.000"), e.InvolvedObject.Name, e.Reason, e.Message)
	}
	fmt.Fprintln(&out, "model:", s.Model.Count(), "calls; refused:", s.Model.Refusals())
	return out.String()
}
