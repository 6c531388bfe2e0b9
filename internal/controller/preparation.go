package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/controller/podtracker"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/pods"
)

// preparation is what is known of the Pod that clones the repository into the volume, or restores a checkpoint.
type preparation struct {
	refusal refusal
	// problem outlasts a Pod that has failed, so that the message stays while the next one tries.
	problem string
}

func preparationName(r root, state *plan.State) string {
	return r.childName(fmt.Sprintf("prepare-%d", state.Scope.Workspace.Preparations))
}

// observePreparation reads how the Pod of the last clone or restore stands.
func (v *volume) observePreparation(ctx context.Context, p *pass, state *plan.State, world *plan.World) error {
	name := preparationName(p.root, state)
	for _, pod := range v.pods.list {
		if pod.Name != name {
			continue
		}
		reason, _, _ := pods.Ended(pod)
		world.Volume.Prepared = reason == pods.ReasonCompleted
		problem := v.pods.problem(ctx, p, pod, v.claim)
		v.preparation.problem = cmp.Or(problem.Message, v.preparation.problem)
		world.Volume.Failed = problem.Exists() && pods.FailedForGood(pod)
		world.Volume.Filling = pod.Spec.NodeName != "" && reason == ""
		world.Volume.Misplaced = v.misplacement(p, pod)
		if world.Volume.Prepared && state.Spec.Workspace.Isolated {
			v.observeFirstHead(pod, &world.Volume)
		}
	}
	world.Volume.Problem = cmp.Or(world.Volume.Problem, v.preparation.refusal.message, v.preparation.problem)
	return nil
}

// observeFirstHead reads which files a Pod that has succeeded has stored for an isolated workspace.
func (v *volume) observeFirstHead(pod *corev1.Pod, seen *plan.Volume) {
	seen.FirstHead = pods.ReportedHead(pod)
	if seen.FirstHead == "" {
		seen.Prepared, seen.Failed = false, true
		v.preparation.problem = fmt.Sprintf("Pod %s has ended, and its termination message names no files", pod.Name)
	}
}

// syncPreparation runs the clone or the restore, once nothing else can touch the files.
func (v *volume) syncPreparation(ctx context.Context, p *pass, state *plan.State, decision plan.Decision) error {
	name := preparationName(p.root, state)
	wanted := state.Scope.Workspace.Preparing && !state.Scope.Phase.Ended()
	var doomed []types.UID
	for _, pod := range v.pods.list {
		ended := v.pods.tracker.Pod(pod.UID).Ended
		failedAWhileAgo := !ended.IsZero() && p.now.Sub(ended) > podtracker.CrashBackoff
		if pod.Labels[v1alpha1.LabelRole] == pods.RoleWorkspace && (!wanted || pod.Name != name || failedAWhileAgo) {
			doomed = append(doomed, pod.UID)
		}
	}
	if err := v.pods.delete(ctx, p, doomed); err != nil {
		return err
	}
	if !wanted {
		v.preparation = preparation{}
		return nil
	}
	if v.claim == nil && !state.Spec.Workspace.Isolated {
		p.wakeIn(time.Second / 10)
		return nil
	}

	inUse, err := v.inUse(ctx, p, name)
	if err != nil {
		return err
	}
	if inUse || !v.preparation.refusal.mayTry(p) {
		p.wakeIn(time.Second)
		return nil
	}
	template, err := v.preparationTemplate(ctx, p, state, decision.WorkspaceFor)
	if err == nil {
		v.steer(&template, state)
		err = v.pods.create(ctx, p, template, 1, func(pod *corev1.Pod) { pod.Name = name })
	}
	v.preparation.refusal.note(p, err)
	return nil
}

// inUse reports whether the Pod of the given name exists, or another may still touch the files.
func (v *volume) inUse(ctx context.Context, p *pass, name string) (bool, error) {
	labelled, err := v.podsOfScope(ctx, p)
	return slices.ContainsFunc(slices.Concat(v.pods.list, labelled), func(pod *corev1.Pod) bool {
		return pod.Name == name || v.claim != nil && mounts(pod, v.claim.Name) && !pods.Finished(pod)
	}), err
}

// podsOfScope finds the Pods by their label, since the scope owns those of its jobs only indirectly.
func (v *volume) podsOfScope(ctx context.Context, p *pass) ([]*corev1.Pod, error) {
	var list corev1.PodList
	err := p.Client.List(ctx, &list, client.InNamespace(p.root.GetNamespace()),
		client.MatchingLabels{v1alpha1.LabelScope: p.scopeID()}, client.UnsafeDisableDeepCopy)
	return pointers(list.Items), err
}

// preparationTemplate takes its settings from the first agent that uses files. Where it may be scheduled, and so
// where a new volume is made, is up to the agent that waits for the files, if one does.
func (v *volume) preparationTemplate(
	ctx context.Context, p *pass, state *plan.State, waiting string,
) (template corev1.PodTemplateSpec, err error) {
	spec, workspace := state.Spec, state.Scope.Workspace
	first := firstWithFiles(spec)
	options := pods.Options{Settings: first, Devices: workspace.Move.Why != ""}
	if agent := spec.Agents[waiting]; agent != nil {
		options.Settings = agent.PodSettings
		options.Settings.Env, options.Settings.EnvFrom, options.Settings.Mounts = first.Env, first.EnvFrom, first.Mounts
	}
	v.mount(&options, p.root, spec)
	if checkpoint := workspace.Checkpoint; checkpoint != "" {
		return p.Pods.Restore(options, checkpoint)
	}
	if workspace.InputFiles != "" && !spec.Workspace.Isolated {
		keepOthers := spec.Workspace.Git != nil || spec.Workspace.ClaimName != ""
		return p.Pods.InputFiles(options, workspace.InputFiles, keepOthers)
	}
	options.SecretVars, err = p.secretVars(ctx, p.root.GetNamespace(), options.Settings)
	if err != nil {
		return template, err
	}
	if spec.Workspace.Isolated {
		return p.Pods.FirstHead(options, spec.Workspace)
	}
	return p.Pods.Clone(options, *spec.Workspace.Git)
}

// firstWithFiles returns the settings of the first agent that uses files.
func firstWithFiles(spec *plan.Spec) v1alpha1.PodSettings {
	for _, agent := range spec.Spec.Agents {
		if spec.Agents[string(agent.Name)].UsesFiles {
			return agent.PodSettings
		}
	}
	return v1alpha1.PodSettings{}
}
