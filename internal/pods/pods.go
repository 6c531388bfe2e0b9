// Package pods builds the Pods and the claim that Belay creates, and reads how a Pod stands.
// It does no I/O. Callers add the name, the owner and the scope's labels.
package pods

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// Container names the container that does a Pod's work. Others may be injected beside it.
const Container = "agent"

// The values of the label belay.dev/role.
const (
	RoleRunner    = "runner"
	RoleJob       = "job"
	RoleWorkspace = "workspace"
)

// Program is where the runner image has the runner program.
const Program = "/usr/local/bin/agent-runner"

const (
	user       = 65532
	homeDir    = "/home/agent"
	installDir = "/belay/bin"
	// copySeconds bounds a Pod for copying whose client went away without deleting it.
	copySeconds = 3600
)

// Config is what all Pods of one installation share.
type Config struct {
	RunnerImage string
	GatewayURL  string
	// GatewayCA is a certificate in PEM.
	GatewayCA string
}

// Options describe one Pod.
type Options struct {
	Settings   v1alpha1.PodSettings
	MCPServers []v1alpha1.MCPServer
	// Claim is the workspace's PersistentVolumeClaim. Without one the workspace is an empty folder.
	Claim string
	// Existing marks a claim of the user's, whose root is the workspace. It holds no checkpoints.
	Existing bool
	// Isolated marks a Pod without Claim that keeps a copy of an isolated workspace.
	Isolated bool
	// OneNode keeps all Pods that use Claim on one node, as ReadWriteOnce needs.
	OneNode bool
	// SecretVars are the names of the variables that Settings.EnvFrom takes from Secrets.
	SecretVars []string
	// Devices has a Pod that prepares the workspace ask for the settings' devices too, such as a GPU. A new volume is
	// then made where the agent can run.
	Devices bool
	// PushTo is set for a runner that does push tasks, and no others.
	PushTo *v1alpha1.GitSource
}

// Runner returns a Pod that takes tasks from the gateway.
func (c Config) Runner(o Options) (corev1.PodTemplateSpec, error) {
	if o.PushTo != nil {
		return c.pusher(o, *o.PushTo)
	}
	p, err := c.build(o, RoleRunner, "serve")
	if err == nil {
		p.reachGateway(c)
		p.mountCheckpoints(o)
	}
	return p.template(), err
}

// Job returns the Pod of a BackgroundJob, which gets its command from the gateway.
func (c Config) Job(o Options) (corev1.PodTemplateSpec, error) {
	o.MCPServers = nil
	p, err := c.build(o, RoleJob, "job")
	if err == nil {
		p.reachGateway(c)
	}
	return p.template(), err
}

// Clone returns a Pod that clones a repository into the workspace.
func (c Config) Clone(o Options, git v1alpha1.GitSource) (corev1.PodTemplateSpec, error) {
	p, err := c.withGitSecret(o, git, RoleWorkspace, cloneArgs(git)...)
	return p.template(), err
}

// withGitSecret builds a Pod of Belay's own image that reaches a repository. It keeps the environment and
// the mounts of the settings, which may name a proxy or a CA.
func (c Config) withGitSecret(o Options, git v1alpha1.GitSource, role string, args ...string) (*pod, error) {
	own := forWorkspace(o)
	own.Settings.Env, own.Settings.EnvFrom, own.Settings.Mounts = o.Settings.Env, o.Settings.EnvFrom, o.Settings.Mounts
	own.SecretVars = o.SecretVars
	p, err := c.build(own, role, args...)
	if err == nil && git.SecretRef != nil {
		secret := &corev1.SecretVolumeSource{SecretName: git.SecretRef.Name}
		p.mount("git", protocol.GitSecretDir, corev1.VolumeSource{Secret: secret})
	}
	return p, err
}

// Restore returns a Pod that makes the workspace what it was at a checkpoint.
func (c Config) Restore(o Options, checkpointID string) (corev1.PodTemplateSpec, error) {
	p, err := c.build(forWorkspace(o), RoleWorkspace, "restore", checkpointID)
	if err == nil {
		p.reachGateway(c)
		p.mountCheckpoints(o)
	}
	return p.template(), err
}

// InputFiles returns a Pod that puts a user's files into the workspace. Unless it keeps others, it removes all else.
func (c Config) InputFiles(o Options, id string, keepOthers bool) (corev1.PodTemplateSpec, error) {
	command := "fill"
	if keepOthers {
		command = "add"
	}
	p, err := c.build(forWorkspace(o), RoleWorkspace, command, id)
	if err == nil {
		p.reachGateway(c)
	}
	return p.template(), err
}

// Copy returns an idle Pod, in which Program can be run as "pack PATH" to read the workspace.
func (c Config) Copy(o Options) (corev1.PodTemplateSpec, error) {
	p, err := c.build(forWorkspace(o), RoleWorkspace, "idle")
	p.Spec.ActiveDeadlineSeconds = new(int64(copySeconds))
	return p.template(), err
}

// Inherit returns the labels for what an object with the given ones creates. Those that GitOps tools track by are
// not passed on.
func Inherit(from map[string]string, scope string) map[string]string {
	labels := OwnLabels(from)
	labels[v1alpha1.LabelScope] = scope
	for _, key := range []string{v1alpha1.LabelWorkflow, v1alpha1.LabelTask} {
		value := from[key]
		if value != "" {
			labels[key] = value
		}
	}
	return labels
}

// forWorkspace keeps what decides where a Pod may run, so that the volume is made on a node that
// suits the agents, and drops what only they need.
func forWorkspace(o Options) Options {
	s := o.Settings
	s.Image, s.Env, s.EnvFrom, s.Mounts = "", nil, nil, nil
	if !o.Devices {
		s.Resources = v1alpha1.Resources{Requests: basic(s.Resources.Requests), Limits: basic(s.Resources.Limits)}
	}
	return Options{Settings: s, Claim: o.Claim, Existing: o.Existing, Isolated: o.Isolated, OneNode: o.OneNode}
}

// pod is a template under construction.
type pod struct {
	corev1.PodTemplateSpec
	main corev1.Container
}

func (p *pod) template() corev1.PodTemplateSpec {
	p.Spec.Containers = []corev1.Container{p.main}
	return p.PodTemplateSpec
}

func (c Config) build(o Options, role string, args ...string) (*pod, error) {
	p := &pod{main: corev1.Container{
		Name: Container, Image: c.RunnerImage, ImagePullPolicy: corev1.PullIfNotPresent,
		Command: []string{Program}, WorkingDir: protocol.WorkspaceDir,
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
	}}
	for _, arg := range args {
		p.main.Args = append(p.main.Args, literal(arg))
	}
	p.Labels = map[string]string{v1alpha1.LabelRole: role}
	p.Annotations = map[string]string{"kubectl.kubernetes.io/default-container": Container}
	p.Spec = corev1.PodSpec{
		RestartPolicy:                 corev1.RestartPolicyNever,
		TerminationGracePeriodSeconds: new(int64(protocol.PodGrace.Seconds())),
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:        new(true),
			RunAsUser:           new(int64(user)),
			RunAsGroup:          new(int64(user)),
			FSGroup:             new(int64(user)),
			FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
			SeccompProfile:      &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
	}
	p.mount("home", homeDir, emptyDir())
	p.mount("tmp", "/tmp", emptyDir())
	if err := p.apply(o); err != nil {
		return p, err
	}
	p.mountWorkspace(o)
	image := o.Settings.Image
	if image != "" && image != c.RunnerImage {
		p.useImage(image)
	}
	return p, nil
}

// useImage runs the user's image, with the program copied in by an init container.
func (p *pod) useImage(image string) {
	mount := p.mount("bin", installDir, emptyDir())
	p.Spec.InitContainers = []corev1.Container{{
		Name: "install", Image: p.main.Image, ImagePullPolicy: p.main.ImagePullPolicy,
		Command: []string{Program}, Args: []string{"install", installDir},
		Resources: p.main.Resources, SecurityContext: p.main.SecurityContext,
		VolumeMounts: []corev1.VolumeMount{*mount},
	}}
	mount.ReadOnly = true
	p.main.Image, p.main.ImagePullPolicy, p.main.Command = image, "", []string{installDir + "/agent-runner"}
}

func (p *pod) mountWorkspace(o Options) {
	if o.Claim == "" {
		p.mount("workspace", protocol.WorkspaceDir, emptyDir())
		return
	}
	claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: o.Claim}
	mount := p.mount("workspace", protocol.WorkspaceDir, corev1.VolumeSource{PersistentVolumeClaim: claim})
	if !o.Existing {
		mount.SubPath = "workspace"
	}
	if !o.OneNode {
		return
	}
	// A term that matches the Pod itself lets the first Pod go anywhere, and pulls the rest after it.
	p.Labels[LabelClaim] = digest(o.Claim)
	if p.Spec.Affinity == nil {
		p.Spec.Affinity = &corev1.Affinity{}
	}
	sameNode := []corev1.PodAffinityTerm{{
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{LabelClaim: digest(o.Claim)}},
		TopologyKey:   corev1.LabelHostname,
	}}
	p.Spec.Affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: sameNode}
}

func (p *pod) mountCheckpoints(o Options) {
	if o.Isolated {
		p.mount("checkpoints", protocol.CheckpointDir, emptyDir())
	}
	if o.Claim != "" && !o.Existing {
		p.main.VolumeMounts = append(p.main.VolumeMounts,
			corev1.VolumeMount{Name: "workspace", MountPath: protocol.CheckpointDir, SubPath: "checkpoints"})
	}
}

func (p *pod) reachGateway(c Config) {
	p.setEnv(protocol.EnvGatewayURL, c.GatewayURL)
	p.setEnv(protocol.EnvGatewayCA, c.GatewayCA)
	slash := strings.LastIndexByte(protocol.TokenPath, '/')
	token := &corev1.ServiceAccountTokenProjection{Audience: protocol.Audience, Path: protocol.TokenPath[slash+1:]}
	p.mount("token", protocol.TokenPath[:slash], corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: token}}},
	})
}

// mount adds a volume. The result is valid until the next call.
func (p *pod) mount(name, path string, source corev1.VolumeSource) *corev1.VolumeMount {
	p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	p.main.VolumeMounts = append(p.main.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path})
	return &p.main.VolumeMounts[len(p.main.VolumeMounts)-1]
}

func (p *pod) setEnv(name, value string) {
	p.addEnv(corev1.EnvVar{Name: name, Value: literal(value)})
}

// addEnv replaces any variable of the same name.
func (p *pod) addEnv(v corev1.EnvVar) {
	p.main.Env = append(slices.DeleteFunc(p.main.Env, func(old corev1.EnvVar) bool { return old.Name == v.Name }), v)
}

func emptyDir() corev1.VolumeSource {
	return corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
}

// literal protects text from the kubelet, which expands $(NAME) and $$ in arguments and variables.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:10])
}
