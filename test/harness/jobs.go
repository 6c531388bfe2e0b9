package harness

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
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

// RunJobs stands in for the Job controller and the garbage collector until the spec ends: each Job
// of the Space gets one Pod, which goes when the Job does.
func (l *Local) RunJobs(s *Space) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	DeferCleanup(func(ctx context.Context) error {
		cancel()
		<-stopped
		return l.Client.DeleteAllOf(ctx, &v1alpha1.BackgroundJob{}, client.InNamespace(s.Name))
	})
	pods := map[types.UID]*corev1.Pod{}
	go func() {
		defer close(stopped)
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			var jobs batchv1.JobList
			if l.Client.List(ctx, &jobs, client.InNamespace(s.Name)) != nil {
				return
			}
			exists := map[types.UID]bool{}
			for _, job := range jobs.Items {
				exists[job.UID] = true
				pod := &corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
				pod.Namespace, pod.GenerateName = s.Name, job.Name+"-"
				pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&job, batchv1.SchemeGroupVersion.WithKind("Job"))}
				if pods[job.UID] == nil && l.Client.Create(ctx, pod) == nil {
					pods[job.UID] = pod
				}
			}
			for uid, pod := range pods {
				if !exists[uid] && client.IgnoreNotFound(l.Client.Delete(ctx, pod)) == nil {
					delete(pods, uid)
				}
			}
		}, 50*time.Millisecond)
	}()
}
