package pods

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// FirstHead returns a Pod that puts the files that an isolated workspace begins with into the store: the clone, and
// the user's files over it. ReportedHead reads their id.
func (c Config) FirstHead(o Options, workspace v1alpha1.Workspace) (corev1.PodTemplateSpec, error) {
	args := []string{"first-head", workspace.Files, strings.Join(workspace.Exclude, "\n")}
	var p *pod
	var err error
	if git := workspace.Git; git != nil {
		p, err = c.withGitSecret(o, *git, RoleWorkspace, append(args, cloneArgs(*git)...)...)
	} else {
		p, err = c.build(forWorkspace(o), RoleWorkspace, args...)
	}
	if err == nil {
		p.reachGateway(c)
		p.mountCheckpoints(o)
	}
	return p.template(), err
}

// ReportedHead returns the id that the Pod of FirstHead has ended with, or "".
func ReportedHead(pod *corev1.Pod) string {
	exit := mainState(pod).Terminated
	if exit == nil || exit.ExitCode != 0 || !protocol.Stored(exit.Message) {
		return ""
	}
	return strings.TrimSpace(exit.Message)
}

// ForMerges returns the options of the runner that merges the copies of an isolated workspace. It may run where the
// agent with the given settings may, and has nothing else of that agent's: not its image, its variables or its mounts.
func ForMerges(settings v1alpha1.PodSettings) Options {
	return forWorkspace(Options{Settings: settings, Isolated: true})
}
