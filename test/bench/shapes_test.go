package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// podPerStep is the baseline: the least that an engine with a Pod for each step must do. It creates a
// bare Pod, with no volume, the moment that the step's blockers have succeeded.
func podPerStep(ctx context.Context, s *harness.Space, copies int, steps []step, parallelism int, work time.Duration) time.Duration {
	watch, err := s.Client.Watch(ctx, &corev1.PodList{}, client.InNamespace(s.Name), client.MatchingFields{"status.phase": "Succeeded"})
	Expect(err).NotTo(HaveOccurred())
	defer tidy(ctx, s)
	defer watch.Stop()
	started, succeeded := map[string]bool{}, map[string]bool{}
	start := time.Now()
	for len(succeeded) < copies*len(steps) {
		for c := range copies {
			name := func(step string) string { return fmt.Sprintf("w%d-%s", c, step) }
			running := 0
			for _, st := range steps {
				if started[name(st.name)] && !succeeded[name(st.name)] {
					running++
				}
			}
			for _, st := range steps {
				if running < parallelism && !started[name(st.name)] && !slices.ContainsFunc(st.blockedBy, func(b string) bool { return !succeeded[name(b)] }) {
					Expect(s.Client.Create(ctx, barePod(s.Name, name(st.name), work))).To(Succeed())
					started[name(st.name)] = true
					running++
				}
			}
		}
		succeeded[(<-watch.ResultChan()).Object.(client.Object).GetName()] = true
	}
	return time.Since(start)
}

func barePod(namespace, name string, work time.Duration) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false),
		Containers: []corev1.Container{{Name: "step", Image: "localhost/busybox:local", Command: []string{"sleep", fmt.Sprint(work.Seconds())},
			SecurityContext: &corev1.SecurityContext{RunAsNonRoot: new(true), RunAsUser: new(int64(65532)), AllowPrivilegeEscalation: new(false),
				Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}}}}}}
	pod.Namespace, pod.Name = namespace, name
	return pod
}

// depth is the number of model calls on the critical path, at the default parallelism of 10.
var _ = DescribeTableSubtree("shape:", func(name string, copies int, steps []step, depth int) {
	timeBelay := func(ctx context.Context, s *harness.Space) time.Duration {
		return median(func() time.Duration { took, _ := run(ctx, s, copies, workflow(steps, "Bash")); return took })
	}
	It("instant", func(ctx context.Context) {
		s := cluster.Space(instant)
		ours := timeBelay(ctx, s)
		theirs := median(func() time.Duration { return podPerStep(ctx, s, copies, steps, len(steps), 0) })
		report(name, "%.2f s; a Pod for each step %.1f s; %.1f times as fast", ours.Seconds(), theirs.Seconds(), theirs.Seconds()/ours.Seconds())
	})
	It("slow", func(ctx context.Context) {
		const call = 2 * time.Second
		s := cluster.Space(scripted.Always(scripted.Reply{Text: "Done.", Delay: call}))
		path := time.Duration(depth) * call
		ours := timeBelay(ctx, s) - path
		theirs := median(func() time.Duration { return podPerStep(ctx, s, copies, steps, 10, call) }) - path
		report(name+", 2 s a call", "%.2f s above the critical path of %s; a Pod for each step %.1f s", ours.Seconds(), path, theirs.Seconds())
	})
},
	Entry("chain", "Chain of 10", 1, chain(10), 10),
	Entry("fan", "1 → 50 → 1", 1, fan(50), 7),
	Entry("many", "20 workflows of 3 steps", 20, chain(3), 3),
)
