package harness

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/agent-runner/checkpoint"
	"belay.dev/belay/agent-runner/firsthead"
	"belay.dev/belay/agent-runner/job"
	"belay.dev/belay/agent-runner/push"
	"belay.dev/belay/agent-runner/runner"
	cloning "belay.dev/belay/agent-runner/workspace"
	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
)

// Kubelet runs Belay's Pods as goroutines, with a folder for each claim and a real Pod token.
type Kubelet struct {
	cluster *Cluster
	dir     string

	mu      sync.Mutex
	running map[types.UID]context.CancelFunc
	hooks   map[string]Hook
	wait    sync.WaitGroup
}

// Hook is called before a Pod's program starts. It may change the client, and kill ends the program
// as a crash would. Returning false leaves the Pod Pending.
type Hook func(pod *corev1.Pod, gateway *protocol.Client, kill func()) bool

func startKubelet(c *Cluster) *Kubelet {
	k := &Kubelet{cluster: c, dir: GinkgoT().TempDir(), running: map[types.UID]context.CancelFunc{}, hooks: map[string]Hook{}}
	ctx, cancel := context.WithCancel(context.Background())
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &corev1.Pod{},
		ListerWatcher: cache.NewFilteredListWatchFromClient(c.Clientset.CoreV1().RESTClient(), "pods", "",
			func(o *metav1.ListOptions) { o.LabelSelector = v1alpha1.LabelScope }),
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(object any) { k.start(ctx, object.(*corev1.Pod).DeepCopy()) },
			DeleteFunc: func(object any) {
				if pod, ok := object.(*corev1.Pod); ok {
					k.Kill(pod.UID)
				}
			},
		},
	})
	k.wait.Go(func() { informer.RunWithContext(ctx) })
	DeferCleanup(func() {
		cancel()
		k.wait.Wait()
	})
	return k
}

// SetHook applies to the Pods that a namespace gets from now on.
func (k *Kubelet) SetHook(namespace string, hook Hook) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.hooks[namespace] = hook
}

// Kill ends a Pod's program, and leaves the Pod Failed.
func (k *Kubelet) Kill(uid types.UID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if kill := k.running[uid]; kill != nil {
		kill()
		delete(k.running, uid)
	}
}

// Workspace returns the folder that stands for a claim's /workspace.
func (k *Kubelet) Workspace(namespace, claim string) string {
	return filepath.Join(k.dir, namespace, claim, "workspace")
}

func (k *Kubelet) start(ctx context.Context, pod *corev1.Pod) {
	running, kill := context.WithCancel(ctx)
	k.mu.Lock()
	k.running[pod.UID] = kill
	hook := k.hooks[pod.Namespace]
	k.mu.Unlock()
	k.wait.Go(func() {
		defer GinkgoRecover()
		gateway, err := k.gateway(running, pod)
		if err != nil || hook != nil && !hook(pod, gateway, kill) {
			return // the Pod has been deleted already, or is to stay Pending
		}
		k.report(ctx, pod, corev1.PodRunning, corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
		phase, exit := corev1.PodSucceeded, &corev1.ContainerStateTerminated{}
		if err := k.run(running, pod, gateway, exit); err != nil {
			phase, exit.ExitCode, exit.Message = corev1.PodFailed, 137, err.Error()
		}
		k.report(ctx, pod, phase, corev1.ContainerState{Terminated: exit})
	})
}

func (k *Kubelet) report(ctx context.Context, pod *corev1.Pod, phase corev1.PodPhase, state corev1.ContainerState) {
	was := pod.DeepCopy()
	pod.Status.Phase, pod.Status.ContainerStatuses = phase, []corev1.ContainerStatus{{Name: pods.Container, State: state}}
	_ = k.cluster.Client.Status().Patch(ctx, pod, client.MergeFrom(was)) // it may be gone
}

func (k *Kubelet) gateway(ctx context.Context, pod *corev1.Pod) (*protocol.Client, error) {
	request, err := k.cluster.Clientset.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{protocol.Audience},
			BoundObjectRef: &authenticationv1.BoundObjectReference{Kind: "Pod", APIVersion: "v1", Name: pod.Name, UID: pod.UID}}}, metav1.CreateOptions{})
	env := map[string]string{}
	for _, v := range pod.Spec.Containers[0].Env {
		env[v.Name] = v.Value
	}
	if err != nil || env[protocol.EnvGatewayURL] == "" {
		return nil, err
	}
	gateway, err := protocol.NewClient(env[protocol.EnvGatewayURL], []byte(env[protocol.EnvGatewayCA]), "")
	Expect(err).NotTo(HaveOccurred())
	gateway.Token = func() (string, error) { return request.Status.Token, nil }
	return gateway, nil
}

func (k *Kubelet) run(ctx context.Context, pod *corev1.Pod, gateway *protocol.Client, exit *corev1.ContainerStateTerminated) (err error) {
	claim := pod.Name
	for _, v := range pod.Spec.Volumes {
		if v.PersistentVolumeClaim != nil {
			claim = v.PersistentVolumeClaim.ClaimName
		}
	}
	workspace := k.Workspace(pod.Namespace, claim)
	checkpoints := filepath.Join(workspace, "../checkpoints")
	Expect(os.MkdirAll(workspace, 0o700)).To(Succeed())
	Expect(os.MkdirAll(checkpoints, 0o700)).To(Succeed())
	env := []string{"PATH=/usr/bin:/bin", "HOME=" + filepath.Dir(workspace)}
	gitSecret, err := k.mountGitSecret(ctx, pod)
	if err != nil {
		return err
	}
	if pod.Spec.Containers[0].Command[0] == pods.PushProgram {
		return push.Pusher{SecretDir: gitSecret, Env: env}.Serve(ctx, gateway)
	}

	switch args := pod.Spec.Containers[0].Args; args[0] {
	case "clone":
		content, err := cloning.ParseContent(args[3:])
		Expect(err).NotTo(HaveOccurred())
		clone := cloning.Clone{
			URL: args[1], Revision: args[2], Content: content, Dir: workspace, SecretDir: gitSecret, Env: env,
		}
		return clone.Run(ctx)
	case "serve":
		return runner.Serve(ctx, runner.Config{Client: gateway, Workspace: workspace, Checkpoints: checkpoints, Env: env})
	case "job":
		return job.Run(ctx, job.Config{Client: gateway, Workspace: workspace, Env: env, Log: io.Discard})
	case "restore", "fill", "add":
		return checkpoint.NewWorkspace(workspace, checkpoints).Prepare(ctx, gateway.Store(), args[0], args[1])
	case "first-head":
		clone := cloning.Clone{Dir: workspace, SecretDir: gitSecret, Env: env}
		exit.Message, err = firsthead.Run(ctx, firsthead.Config{Store: gateway.Store(), Clone: clone, Checkpoints: checkpoints}, args[1:])
		return err
	default:
		return fmt.Errorf("this kubelet cannot run %q", args)
	}
}
