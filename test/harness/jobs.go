package harness

import (
	. "github.com/onsi/ginkgo/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
)

// Job returns a BackgroundJob, or a blank one.
func (s *Space) Job(name string) *v1alpha1.BackgroundJob {
	return Get(s, name, &v1alpha1.BackgroundJob{})
}

// Jobs returns all BackgroundJobs, by name.
func (s *Space) Jobs() []v1alpha1.BackgroundJob { return List(s, &v1alpha1.BackgroundJobList{}).Items }

// AwaitJob waits for a phase that describes the present spec.
func (s *Space) AwaitJob(name string, phase v1alpha1.Phase) (j *v1alpha1.BackgroundJob) {
	GinkgoHelper()
	await(name, phase, func() (client.Object, v1alpha1.Progress) { j = s.Job(name); return j, j.Status.Progress })
	return j
}
