// Package bench measures Belay on the real local cluster, at its default settings. It fails only if
// the work does; the figures are printed at the end.
package bench

import (
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var (
	runs    = flag.Int("runs", 3, "how many runs each median is taken of")
	cluster *harness.Cluster
	results = tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
)

func TestBench(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Benchmarks")
	_ = results.Flush()
}

var _ = BeforeSuite(func() {
	cluster = harness.Real()
	SetDefaultEventuallyTimeout(10 * time.Minute)
	SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
})

// Each measurement starts on a cluster that has finished with the last.
var _ = BeforeEach(func(ctx context.Context) {
	Eventually(func() ([]corev1.Namespace, error) {
		var list corev1.NamespaceList
		err := cluster.Client.List(ctx, &list)
		return list.Items, err
	}).ShouldNot(ContainElement(HaveField("Status.Phase", corev1.NamespaceTerminating)))
})

func report(measure, format string, args ...any) {
	line := measure + "\t" + fmt.Sprintf(format, args...) + "\n"
	GinkgoWriter.Print(line)
	_, _ = fmt.Fprint(results, line)
}

func quantile[T ~int64 | ~float64](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(math.Round(q*float64(len(values)-1)))]
}

func median[T ~int64 | ~float64](measure func() T) T {
	var values []T
	for range *runs {
		values = append(values, measure())
	}
	return quantile(values, 0.5)
}

func ms(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

// step is a task and those that block it.
type step struct {
	name      string
	blockedBy []string
}

func chain(length int) []step {
	steps := []step{{name: "t0"}}
	for i := 1; i < length; i++ {
		steps = append(steps, step{fmt.Sprint("t", i), []string{steps[i-1].name}})
	}
	return steps
}

func independent(count int) (steps []step) {
	for i := range count {
		steps = append(steps, step{name: fmt.Sprint("t", i)})
	}
	return steps
}

func fan(width int) []step {
	steps, last := []step{{name: "first"}}, step{name: "last"}
	for _, middle := range independent(width) {
		steps, last.blockedBy = append(steps, step{middle.name, []string{"first"}}), append(last.blockedBy, middle.name)
	}
	return append(steps, last)
}

func workflow(steps []step, tools ...v1alpha1.Tool) v1alpha1.AgentWorkflowSpec {
	spec := v1alpha1.AgentWorkflowSpec{Agents: []v1alpha1.NamedAgent{{Name: "agent", Tools: tools}}}
	for _, s := range steps {
		task := v1alpha1.WorkflowTask{Name: v1alpha1.Name(s.name), Description: "Do " + s.name + "."}
		for _, blocker := range s.blockedBy {
			task.BlockedBy = append(task.BlockedBy, v1alpha1.Name(blocker))
		}
		spec.Tasks = append(spec.Tasks, task)
	}
	return spec
}

// launch creates copies of a workflow, named w0 and so on. The function that it returns waits until
// all are Completed, and gives the time since the first create.
func launch(ctx context.Context, s *harness.Space, copies int, spec v1alpha1.AgentWorkflowSpec) (wait func() time.Duration) {
	GinkgoHelper()
	watch, err := s.Client.Watch(ctx, &v1alpha1.AgentWorkflowList{}, client.InNamespace(s.Name), client.MatchingFields{"status.phase": "Completed"})
	Expect(err).NotTo(HaveOccurred())
	start := time.Now()
	for i := range copies {
		w := &v1alpha1.AgentWorkflow{Spec: spec}
		w.Namespace, w.Name = s.Name, fmt.Sprint("w", i)
		Expect(s.Client.Create(ctx, w.DeepCopy())).To(Succeed())
	}
	return func() time.Duration {
		defer watch.Stop()
		for completed := map[string]bool{}; len(completed) < copies; {
			select {
			case event := <-watch.ResultChan():
				completed[event.Object.(client.Object).GetName()] = true
			case <-time.After(5 * time.Minute):
				Fail("the workflows did not complete")
			}
		}
		return time.Since(start)
	}
}

// tidy deletes the Space's work, and waits until the cluster has finished with it.
func tidy(ctx context.Context, s *harness.Space) {
	for _, kind := range []client.Object{&v1alpha1.AgentWorkflow{}, &corev1.Pod{}} {
		Expect(s.Client.DeleteAllOf(ctx, kind, client.InNamespace(s.Name))).To(Succeed())
	}
	Eventually(func() int {
		return len(harness.List(s, &corev1.PodList{}).Items) + len(harness.List(s, &v1alpha1.AgentTaskList{}, client.Limit(1)).Items) +
			len(harness.List(s, &corev1.PersistentVolumeClaimList{}).Items)
	}).Should(BeZero())
}

// run times copies of a workflow, tidies up, and returns the model's calls too.
func run(ctx context.Context, s *harness.Space, copies int, spec v1alpha1.AgentWorkflowSpec) (time.Duration, []scripted.Call) {
	before := s.Model.Count()
	took := launch(ctx, s, copies, spec)()
	tidy(ctx, s)
	Expect(s.Model.Repeats()).To(BeZero())
	return took, s.Model.Calls()[before:]
}

// metric sums the manager's samples whose names and labels match a pattern.
func metric(ctx context.Context, pattern string) (sum float64) {
	text, err := cluster.Clientset.CoreV1().Pods("belay-system").ProxyGet("http", cluster.Managers()[0].Name, "8080", "metrics", nil).DoRaw(ctx)
	Expect(err).NotTo(HaveOccurred())
	for _, line := range regexp.MustCompile(`(?m)^`+pattern+`.*$`).FindAllString(string(text), -1) {
		value, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
		Expect(err).NotTo(HaveOccurred())
		sum += value
	}
	return sum
}

var instant = scripted.Always(scripted.Say("Done."))
