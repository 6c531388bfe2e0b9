package bench

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/gitserver"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// timed runs a program to its successful end.
func timed(program string, args ...string) time.Duration {
	GinkgoHelper()
	command := exec.Command(program, args...)
	command.Stdout, command.Stderr = io.Discard, GinkgoWriter
	start := time.Now()
	Expect(command.Run()).To(Succeed())
	return time.Since(start)
}

func belay(s *harness.Space, args ...string) time.Duration {
	GinkgoHelper()
	return timed("kubectl-belay", append(args, "--namespace", s.Name)...)
}

// plugin returns the median time of a command.
func plugin(s *harness.Space, args ...string) string {
	return ms(median(func() time.Duration { return belay(s, args...) }))
}

// untilCall returns the time from an action, taken when no Pod is left, to the model's next request.
func untilCall(s *harness.Space, act func()) time.Duration {
	Eventually(s.Pods).Should(BeEmpty())
	before, start := s.Model.Count(), time.Now()
	act()
	Eventually(s.Model.Count).Should(BeNumerically(">", before))
	return s.Model.Calls()[before].Start.Sub(start)
}

var _ = Describe("features:", func() {
	DescribeTable("steering", func(tasks int) {
		var failing atomic.Bool
		s := cluster.Space(func(r *scripted.Request) scripted.Reply {
			if failing.Load() {
				return scripted.Fail(400, "No.")
			}
			return instant(r)
		})
		spec := workflow(append(independent(tasks-3), step{name: "edited"}, step{"gate", []string{"edited"}}, step{"last", []string{"gate"}}))
		spec.Tasks[tasks-2].Human = true
		w := &v1alpha1.AgentWorkflow{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.KindWorkflow,
			Name: "w", Spec: spec}
		file := filepath.Join(GinkgoT().TempDir(), "workflow.yaml")
		apply := func() {
			data, err := yaml.Marshal(w)
			Expect(os.WriteFile(file, data, 0o600), err).To(Succeed())
			timed("kubectl", "apply", "--server-side", "--namespace", s.Name, "-f", file)
		}
		apply()
		s.AwaitWorkflow("w", v1alpha1.WaitingInput)

		var edits, answers, retries []time.Duration
		for i := range *runs {
			w.Spec.Tasks[tasks-3].Description = fmt.Sprintf("Do it in way %d.", i)
			edits = append(edits, untilCall(s, apply))
			s.AwaitWorkflow("w", v1alpha1.WaitingInput)
			answers = append(answers, untilCall(s, func() { failing.Store(true); belay(s, "approve", "w") }))
			s.AwaitWorkflow("w", v1alpha1.Failed)
			retries = append(retries, untilCall(s, func() { failing.Store(false); belay(s, "retry", "w") }))
			s.AwaitWorkflow("w", v1alpha1.Completed)
		}
		report(fmt.Sprintf("Command → next request, %d tasks", tasks), "edit %s, approve %s, retry %s",
			ms(quantile(edits, 0.5)), ms(quantile(answers, 0.5)), ms(quantile(retries, 0.5)))
		report(fmt.Sprintf("Commands beside %d tasks", tasks), "validate %s, kubectl get %s, backup %s", plugin(s, "validate", "-f", file),
			ms(median(func() time.Duration { return timed("kubectl", "get", "agenttasks", "--namespace", s.Name) })),
			ms(median(func() time.Duration {
				return timed("kubectl", "exec", "--namespace", "belay-system", "deploy/belay-manager", "--", "/manager", "backup")
			})))
	}, Entry("small", 5), Entry("large", 1000))

	DescribeTable("files", func(ctx context.Context, files int) {
		repo := gitserver.Start(cluster.Host, fmt.Sprintf(`for d in $(seq %d); do mkdir $d; seq ${d}00000 ${d}49999 | split -l 500 - $d/; done
			git add .; git commit -qm Start`, files/100))
		s := cluster.Space(scripted.Turns(bash("rm -r 1*"), scripted.Say("Done.")))
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {username: %s, password: %s}}`, gitserver.User, gitserver.Password))
		spec := workflow(chain(1), "Bash")
		Expect(yaml.Unmarshal(fmt.Appendf(nil, `git: {url: %q, secretRef: {name: git}}`, repo.URL), &spec.Workspace)).To(Succeed())
		whole := median(func() time.Duration { tidy(ctx, s); return launch(ctx, s, 1, spec)() })
		rewind := median(func() time.Duration {
			defer s.AwaitWorkflow("w0", v1alpha1.Completed)
			return untilCall(s, func() { belay(s, "rewind", "w0", "--to", "t0") })
		})
		copied := median(func() time.Duration { return belay(s, "cp", "w0:.", GinkgoT().TempDir()) })
		report(fmt.Sprintf("A repository of %d files", files), "clone, checkpoint and one task %s, rewind → next request %s, cp %s", ms(whole), ms(rewind), ms(copied))
	}, Entry("small", 100), Entry("large", 20000))

	DescribeTable("commands", func(ctx context.Context, tasks int) {
		s, spec := cluster.Space(instant), workflow(chain(tasks))
		spec.Agents[0].Command = []string{"echo", "done"}
		report(fmt.Sprintf("Chain of %d command agents", tasks), "%s", ms(median(func() time.Duration { took, _ := run(ctx, s, 1, spec); return took })))
	}, Entry("small", 3), Entry("large", 200))

	DescribeTable("planning", func(ctx context.Context, tasks int) {
		var create scripted.Reply
		for i := range tasks {
			create = create.And("TaskCreate", scripted.Args{"subject": fmt.Sprint("Part ", i), "description": "A part."})
		}
		s := cluster.Space(scripted.Route(scripted.When("Do t0.", create, scripted.Say("Planned.")), scripted.When("", scripted.Say("Done."))))
		spec := workflow(chain(1), "TaskCreate")
		spec.Agents[0].Recovery.OutputTokens = 60000
		report(fmt.Sprintf("An agent creates %d tasks, and they run", tasks), "%s", ms(median(func() time.Duration {
			defer tidy(ctx, s)
			return launch(ctx, s, 1, spec)()
		})))
	}, Entry("small", 3), Entry("large", 200))
})
