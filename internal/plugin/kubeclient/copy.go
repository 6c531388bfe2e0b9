package kubeclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/pods"
)

// CopyOptions say what to read from a workspace, and how.
type CopyOptions struct {
	Path string
	// Image is the runner image. It defaults to the one that the claim's annotation names.
	Image string
	// Timeout bounds the start of the Pod.
	Timeout time.Duration
}

// HasVolume reports whether Pack has a volume to read for an object.
func HasVolume(object client.Object) bool {
	return ownerOf(object) == nil && viewmodel.Summarize(object).Workspace != ""
}

// Pack writes part of a workspace as a tar archive, through a Pod that it starts and deletes.
func (c *Client) Pack(ctx context.Context, root client.Object, o CopyOptions, out io.Writer) (err error) {
	pod, err := c.copyPod(ctx, root, o.Image)
	if err != nil {
		return err
	}
	// An interrupt must not cut the request short, since a Pod whose name never came back could not be deleted.
	uninterrupted := context.WithoutCancel(ctx)
	if err := c.kube.Create(uninterrupted, pod); err != nil {
		return fmt.Errorf("starting a Pod to read the workspace: %w", err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(uninterrupted, 10*time.Second)
		defer cancel()
		failure := client.IgnoreNotFound(c.kube.Delete(ctx, pod))
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("deleting Pod %s: %w", pod.Name, failure))
		}
	}()
	if err := c.awaitStart(ctx, pod, o.Timeout); err != nil {
		return err
	}

	command := &corev1.PodExecOptions{
		Container: pods.Container,
		Command:   []string{pods.Program, "pack", o.Path},
		Stdout:    true,
		Stderr:    true,
	}
	url := c.core.RESTClient().Post().Namespace(c.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(command, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, url.String())
	if err != nil {
		return err
	}
	var stderr strings.Builder
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: out, Stderr: &stderr})
	if err != nil && ctx.Err() == nil && stderr.Len() > 0 {
		return errors.New(strings.TrimSpace(stderr.String()))
	}
	return err
}

func (c *Client) copyPod(ctx context.Context, root client.Object, image string) (*corev1.Pod, error) {
	s := viewmodel.Summarize(root)
	if owner := ownerOf(root); owner != nil {
		return nil, fmt.Errorf("the volume has only the newest files, and not those of one task; name %s", owner.Name)
	}
	if spec := compile(root); spec != nil && spec.Workspace.Isolated {
		return nil, fmt.Errorf("the workspace of %s is isolated, and so has no volume; leave out --from", s.Ref())
	}
	if s.Workspace == "" {
		return nil, fmt.Errorf("%s has no workspace: none of its agents uses files, "+
			"or the volume is not made yet or has expired", s.Ref())
	}
	var claim corev1.PersistentVolumeClaim
	if err := c.get(ctx, s.Workspace, &claim); err != nil {
		return nil, err
	}
	image = cmp.Or(image, claim.Annotations[v1alpha1.AnnotationRunnerImage])
	if image == "" {
		return nil, fmt.Errorf("claim %s does not name Belay's runner image; pass it with --image", claim.Name)
	}
	template, err := pods.Config{RunnerImage: image}.Copy(pods.Options{
		Settings: placement(root),
		Claim:    claim.Name,
		Existing: claim.Labels[v1alpha1.LabelScope] != string(s.UID),
		OneNode:  !slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany),
	})
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace = c.Namespace
	pod.GenerateName = "belay-cp-"
	// If this program is killed, the Pod at least goes with the workflow.
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: v1alpha1.GroupVersion.String(), Kind: s.Kind, Name: s.Name, UID: s.UID},
	}
	return pod, err
}

// placement returns the settings of an agent that uses the volume, and so can be scheduled next to it.
func placement(root client.Object) (settings v1alpha1.PodSettings) {
	spec := compile(root)
	if spec == nil { // The files can still be copied after an invalid edit.
		return settings
	}
	for _, agent := range spec.Spec.Agents {
		if spec.Agents[string(agent.Name)].UsesFiles {
			return agent.PodSettings
		}
	}
	return settings
}

func (c *Client) awaitStart(ctx context.Context, pod *corev1.Pod, timeout time.Duration) error {
	var waiting string
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, timeout, false, func(context.Context) (bool, error) {
		var now corev1.Pod
		if err := c.get(ctx, pod.Name, &now); err != nil {
			return false, err
		}
		reason, message, ended := pods.Ended(&now)
		if ended {
			return false, fmt.Errorf("the Pod that reads the workspace has ended: %s", cmp.Or(message, reason))
		}
		_, waiting = pods.Waiting(&now)
		return waiting == "", nil
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("gave up after %s: %s", timeout, waiting)
	}
	return err
}
