package pods

import (
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
)

// PushProgram is where the runner image has the program that does push tasks.
const PushProgram = "/usr/local/bin/belay-push"

// pusher returns a Pod that takes only push tasks from the gateway. It has the Git Secret, so it runs Belay's own image
// and mounts no volume that an agent can write to.
func (c Config) pusher(o Options, git v1alpha1.GitSource) (corev1.PodTemplateSpec, error) {
	p, err := c.withGitSecret(o, git, RoleRunner, "serve")
	if err == nil {
		p.main.Command = []string{PushProgram}
		p.reachGateway(c)
	}
	return p.template(), err
}
