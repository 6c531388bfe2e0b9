package pods_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

func TestPods(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Pods")
}

var config = pods.Config{RunnerImage: "runner", GatewayURL: "https://gateway", GatewayCA: "CA"}

type settings = v1alpha1.PodSettings

func built(template corev1.PodTemplateSpec, err error) corev1.PodTemplateSpec {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return template
}

func limits(name string, text v1alpha1.Text) settings {
	return settings{Resources: v1alpha1.Resources{Limits: map[string]v1alpha1.Text{name: text}}}
}

var _ = Describe("a Pod template", func() {
	It("needs an init container only for another image", func() {
		Expect(built(config.Runner(pods.Options{})).Spec.InitContainers).To(BeEmpty())
		spec := built(config.Runner(pods.Options{Settings: settings{Image: "node"}})).Spec
		Expect(spec.InitContainers).To(ConsistOf(HaveField("Image", "runner")))
		Expect(spec.InitContainers[0].VolumeMounts).To(ConsistOf(HaveField("ReadOnly", false)))
		Expect(spec.Containers).To(ConsistOf(And(HaveField("Image", "node"),
			HaveField("Command", []string{spec.InitContainers[0].Args[1] + "/agent-runner"}))))
	})

	It("keeps dollar signs from the kubelet", func() {
		s := settings{Env: []v1alpha1.EnvVar{{Name: "HOME", Value: "$(PATH) $$"}}}
		main := built(config.Clone(pods.Options{Settings: s}, v1alpha1.GitSource{URL: "u", Revision: "$(HOME)"})).Spec.Containers[0]
		Expect(main.Env).To(ConsistOf(corev1.EnvVar{Name: "HOME", Value: "$$(PATH) $$$$"}))
		Expect(main.Args).To(Equal([]string{"clone", "u", "$$(HOME)"}))
	})

	It("lists every variable and folder that comes from a Secret", func() {
		ref := v1alpha1.SecretKeyRef{Name: "mcp", Key: "token"}
		main := built(config.Runner(pods.Options{
			SecretVars: []string{"FROM"},
			MCPServers: []v1alpha1.MCPServer{{Headers: []v1alpha1.Header{{Name: "Authorization", SecretKeyRef: &ref}}}},
			Settings: settings{
				Env: []v1alpha1.EnvVar{{Name: "PLAIN", Value: "x"},
					{Name: "KEY", ValueFrom: &v1alpha1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{Key: "k"}}}},
				Mounts: []v1alpha1.Mount{{Path: "/etc/s/", Secret: "s"}, {Path: "/etc/c", ConfigMap: "c"}},
			}})).Spec.Containers[0]
		Expect(main.Env).To(ContainElements(
			corev1.EnvVar{Name: protocol.EnvSecretVars, Value: protocol.HeaderVar(ref.Name, ref.Key) + "\nFROM\nKEY"},
			corev1.EnvVar{Name: protocol.EnvSecretDirs, Value: "/etc/s"},
			HaveField("Name", protocol.HeaderVar(ref.Name, ref.Key))))
	})

	It("keeps checkpoints beside the workspace on Belay's claim, and mounts a user's claim whole", func() {
		mounts := func(o pods.Options) []corev1.VolumeMount {
			return built(config.Runner(o)).Spec.Containers[0].VolumeMounts
		}
		Expect(mounts(pods.Options{Claim: "c"})).To(ContainElements(
			corev1.VolumeMount{Name: "workspace", MountPath: protocol.WorkspaceDir, SubPath: "workspace"},
			corev1.VolumeMount{Name: "workspace", MountPath: protocol.CheckpointDir, SubPath: "checkpoints"}))
		Expect(mounts(pods.Options{Claim: "c", Existing: true})).To(And(
			ContainElement(HaveField("MountPath", protocol.WorkspaceDir)), HaveEach(HaveField("SubPath", ""))))
	})

	It("follows the other users of a claim to their node, only where it must", func() {
		Expect(built(config.Runner(pods.Options{Claim: "c"})).Spec.Affinity).To(BeNil())
		o := pods.Options{Claim: "c", OneNode: true}
		term := built(config.Job(o)).Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
		Expect(term.LabelSelector.MatchLabels).To(HaveLen(1))
		for key, value := range term.LabelSelector.MatchLabels {
			for _, other := range []corev1.PodTemplateSpec{built(config.Job(o)), built(config.Runner(o)), built(config.Copy(o))} {
				Expect(other.Labels).To(HaveKeyWithValue(key, value))
			}
		}
	})

	It("tells the clone what to leave out", func() {
		git := v1alpha1.GitSource{URL: "u", Depth: 3, Submodules: new(false), LFS: new(false)}
		Expect(built(config.Clone(pods.Options{}, git)).Spec.Containers[0].Args).
			To(Equal([]string{"clone", "u", "", "--depth=3", "--no-submodules", "--no-lfs"}))
	})

	It("clones in Belay's image, with the Git Secret but no token and no device", func() {
		s := limits("nvidia.com/gpu", "1")
		s.Image = "node"
		git := v1alpha1.GitSource{URL: "u", SecretRef: &corev1.LocalObjectReference{Name: "deploy-key"}}
		spec := built(config.Clone(pods.Options{Settings: s, Claim: "c"}, git)).Spec
		Expect(spec.Containers).To(ConsistOf(And(HaveField("Image", "runner"), HaveField("Resources.Limits", BeEmpty()))))
		Expect(spec.Volumes).To(ContainElement(And(HaveField("Name", "git"), HaveField("Secret.SecretName", "deploy-key"))))
		Expect(spec.Volumes).To(HaveEach(HaveField("Projected", BeNil())))
	})

	It("adds no default request that could exceed a limit", func() {
		requests := built(config.Runner(pods.Options{Settings: limits("memory", "32Mi")})).Spec.Containers[0].Resources.Requests
		Expect(requests).To(And(HaveKey(corev1.ResourceCPU), HaveLen(1)))
	})

	DescribeTable("is refused, with the field's name", func(s settings, text string) {
		_, err := config.Runner(pods.Options{Settings: s})
		Expect(err).To(MatchError(ContainSubstring(text)))
	},
		Entry("for a wrong unit", limits("memory", "2GB"), `resources.limits.memory: "2GB"`),
		Entry("for a huge exponent", limits("cpu", "1e999999999"), "resources.limits.cpu"),
		Entry("for a negative quantity", limits("cpu", "-1"), "resources.limits.cpu"),
		Entry("for one of Belay's labels", settings{Labels: map[string]string{v1alpha1.LabelScope: "x"}}, "labels:"),
		Entry("for one of Belay's variables", settings{Env: []v1alpha1.EnvVar{{Name: protocol.EnvGatewayURL}}}, "env:"),
		Entry("for a mount in the workspace", settings{Mounts: []v1alpha1.Mount{{Path: "/etc/../workspace/s", Secret: "s"}}}, "mounts:"),
	)
})

var _ = Describe("a claim", func() {
	It("is 10Gi and ReadWriteOnce by default", func() {
		spec, err := pods.Claim(v1alpha1.Workspace{})
		Expect(err).NotTo(HaveOccurred())
		Expect(spec.Resources.Requests.Storage().String()).To(Equal("10Gi"))
		Expect(spec.AccessModes).To(ConsistOf(corev1.ReadWriteOnce))
	})

	It("is refused a size with no unit", func() {
		_, err := pods.Claim(v1alpha1.Workspace{Size: "10"})
		Expect(err).To(MatchError(ContainSubstring("workspace.size")))
	})
})

var _ = Describe("a Pod's state", func() {
	type status = corev1.PodStatus
	in := func(name string, state corev1.ContainerState) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{Name: name, State: state}}
	}
	exit := func(code int32, reason string) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, Message: "last\nwords"}}
	}
	running := in(pods.Container, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	disrupted := []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Message: "drained"}}

	DescribeTable("says why it ended", func(s status, deleted bool, reason, text string) {
		pod := &corev1.Pod{Status: s}
		if deleted {
			pod.DeletionTimestamp = new(metav1.Now())
		}
		got, message, ended := pods.Ended(pod)
		Expect(got).To(Equal(reason))
		Expect(message).To(ContainSubstring(text))
		Expect(ended).To(Equal(reason != ""))
	},
		Entry("running", status{ContainerStatuses: running}, false, "", ""),
		Entry("marked for a disruption that did not come", status{ContainerStatuses: running, Conditions: disrupted}, false, "", ""),
		Entry("with only a sidecar ended", status{ContainerStatuses: in("proxy", exit(1, ""))}, false, "", ""),
		Entry("done, then deleted", status{ContainerStatuses: in(pods.Container, exit(0, ""))}, true, "Completed", ""),
		Entry("crashed", status{ContainerStatuses: in(pods.Container, exit(2, "Error"))}, false, "Error", "code 2: last words"),
		Entry("out of memory", status{ContainerStatuses: in(pods.Container, exit(137, "OOMKilled"))}, false, "OOMKilled", "memory"),
		Entry("drained", status{ContainerStatuses: running, Conditions: disrupted}, true, "Evicted", "drained"),
		Entry("evicted by the kubelet", status{Phase: corev1.PodFailed, Reason: "Evicted", Message: "disk"}, false, "Evicted", "disk"),
		Entry("deleted", status{ContainerStatuses: running}, true, "Deleted", "deleted"),
		Entry("failed to install", status{Phase: corev1.PodFailed, InitContainerStatuses: in("install", exit(1, ""))}, false, "Error", "install"),
	)

	DescribeTable("waits for the cause of a runner that was told to stop", func(code int32, end corev1.PodPhase) {
		pod := &corev1.Pod{Status: status{Phase: corev1.PodRunning, ContainerStatuses: in(pods.Container, exit(code, ""))}}
		pod.Labels = map[string]string{v1alpha1.LabelRole: pods.RoleRunner}
		cause := func() string {
			reason, message, _ := pods.Ended(pod)
			return reason + message
		}
		Expect(cause()).To(BeEmpty())
		pod.Status.Phase = end
		Expect(cause()).To(And(HavePrefix("Terminated"), Not(ContainSubstring("code"))))
		pod.Status.Phase, pod.Status.Reason, pod.Status.Message = corev1.PodFailed, "Evicted", "ephemeral storage"
		Expect(cause()).To(And(HavePrefix("Evicted"), HaveSuffix("ephemeral storage")))
	},
		Entry("while it was idle", int32(0), corev1.PodSucceeded),
		Entry("while it had tasks", int32(143), corev1.PodFailed),
	)

	DescribeTable("says why it waits", func(s status, reason, text string) {
		s0 := settings{Mounts: []v1alpha1.Mount{{Path: "/etc/s", Secret: "keys"}}}
		got, message := pods.Waiting(&corev1.Pod{Spec: built(config.Runner(pods.Options{Settings: s0})).Spec, Status: s})
		Expect(got).To(Equal(reason))
		Expect(message).To(ContainSubstring(text))
	},
		Entry("running", status{ContainerStatuses: running}, "", ""),
		Entry("for its volumes", status{}, "Starting", `Secret "keys"`),
		Entry("for a node", status{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse,
			Reason: "Unschedulable", Message: "no room"}}}, "Unschedulable", "no room"),
		Entry("for an init container's image", status{InitContainerStatuses: in("install", corev1.ContainerState{
			Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "not found"}})}, "ErrImagePull", "not found"),
	)
})
