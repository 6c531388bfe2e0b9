package integration

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/postgres"
)

// withDueTicks applies a template whose schedules, one for each repo, have a tick that is due and one that is missed.
// No manager may be running.
func withDueTicks(ctx context.Context, s *harness.Space, policy v1alpha1.ConcurrencyPolicy, repos ...string) *templateSpace {
	cron := fmt.Sprintf("0 0 1 %d *", time.Now().AddDate(0, 6, 0).Month())
	var schedules []string
	for _, repo := range repos {
		schedules = append(schedules, fmt.Sprintf(`{cron: %q, inputs: {repo: %s}}`, cron, repo))
	}
	t := withTemplate(s, gated, `parameters: [{name: repo, default: none}]`,
		fmt.Sprintf("concurrency: {policy: %s}, schedules: [%s]", policy, strings.Join(schedules, ", ")))
	template := t.template()
	template.Status.ObservedGeneration = 1
	template.Status.Schedules = []v1alpha1.ScheduleStatus{{Cron: cron, Since: metav1.NewTime(time.Now().AddDate(-3, 0, 0))}}
	Expect(s.Client.Status().Update(ctx, template)).To(Succeed())
	return t
}

// repos returns the input of each run.
func (t *templateSpace) repos() (repos []string) {
	for _, run := range harness.List(t.Space, &v1alpha1.AgentWorkflowList{}).Items {
		repos = append(repos, string(run.Spec.Inputs["repo"]))
	}
	return repos
}

var _ = Describe("Each tick of a template starts one run or records why not", func() {
	const started, missed, skipped = v1alpha1.ReasonRunStarted, v1alpha1.ReasonTickMissed, v1alpha1.ReasonRunSkipped

	It("when its manager is killed before and after every write", func(ctx context.Context) {
		awaitManager()
		local.StopManager()
		DeferCleanup(local.StartManager)
		writes := []string{"journal triggers", "POST agentworkflows", "PATCH agentworkflows", "PUT agentworkflowtemplates", "POST events"}
		lanes := []struct {
			policy        v1alpha1.ConcurrencyPolicy
			repos, events []string
		}{
			{v1alpha1.PolicyQueue, []string{"a", "b", "none"}, []string{missed, missed, started, started, started}},
			{v1alpha1.PolicySkip, []string{"a"}, []string{missed, missed, started, skipped, skipped}},
		}
		var wires []*harness.Tripwire
		inLanes(len(lanes), func(i int, s *harness.Space) func() {
			t := withDueTicks(ctx, s, lanes[i].policy, "a", "b")
			t.Patch(t.template(), `{metadata: {annotations: {belay.dev/request: '{"id": "1", "action": "Run"}'}}}`)
			wire := harness.NewTripwire(func(p harness.Point) bool {
				// Later Events and statuses are those of the runs' progress.
				isRoutine := p.N > 2 && (p.Write == "POST events" || p.Write == "PUT agentworkflowtemplates")
				if lanes[i].policy == v1alpha1.PolicySkip {
					return p.Write == "POST agentworkflows" // The run must not then be skipped for itself.
				}
				return slices.Contains(writes, p.Write) && !isRoutine
			})
			wires = append(wires, wire)
			local.StartCrashing(s, wire)
			return func() {
				Eventually(t.status, 3*harness.Patience).Should(HaveField("Triggers", HaveLen(5)))
				Expect(t.Reasons("nightly")()).To(ConsistOf(lanes[i].events))
				Expect(t.repos()).To(ConsistOf(lanes[i].repos))
				for _, repo := range lanes[i].repos {
					var run v1alpha1.AgentWorkflow
					Eventually(func() []v1alpha1.AgentWorkflow { return harness.List(s, &v1alpha1.AgentWorkflowList{}).Items }).
						Should(ContainElement(HaveField("Status.Phase", v1alpha1.WaitingInput), &run))
					Expect(run.Spec.Inputs["repo"]).To(BeEquivalentTo(repo))
					t.finish(ctx, run.Name)
				}
				Expect(t.repos()).To(ConsistOf(lanes[i].repos))
			}
		})
		AddReportEntry("crashes", len(wires[0].Crashes())+len(wires[1].Crashes()))
		for _, write := range writes {
			Expect(wires[0].Crashes()).To(ContainElements(
				harness.Point{Write: write, N: 1}, harness.Point{Write: write, N: 1, After: true}))
		}
	})

	It("when two managers on PostgreSQL both believe that they lead", func(ctx context.Context) {
		server := succeeded(postgres.New(ctx))
		DeferCleanup(server.Close)
		var options manager.Options
		local.Restart(func() {
			local.JournalURL = succeeded(server.NewDatabase(ctx))
			local.Configure = func(o *manager.Options) { options = *o }
		})
		local.StopManager()
		t := withDueTicks(ctx, local.Space(done), v1alpha1.PolicyAllow, "a", "b")
		local.StartManager()
		DeferCleanup(local.StopManager)

		// The second has its Lease in another namespace.
		second := manager.Options{
			Config: options.Config, Installation: options.Installation, Clock: options.Clock, Namespace: t.Name,
			Journal:     succeeded(journal.OpenPostgres(context.WithoutCancel(ctx), local.JournalURL)),
			Gateway:     succeeded(net.Listen("tcp", "127.0.0.1:0")),
			RunnerImage: options.RunnerImage, GatewayURL: options.GatewayURL, MetricsAddress: "0", ProbeAddress: "0",
		}
		running, stop := context.WithCancel(context.WithoutCancel(ctx))
		stopped := make(chan error, 1)
		go func() { stopped <- manager.Run(running, second) }()
		DeferCleanup(func() {
			stop()
			Eventually(stopped).Should(Receive(Succeed()))
			Expect(second.Journal.Close()).To(Succeed())
		})
		lease := &coordinationv1.Lease{}
		Eventually(t.Client.Get).WithArguments(ctx, client.ObjectKey{Namespace: t.Name, Name: "belay-manager"}, lease).Should(Succeed())
		Eventually(t.repos).Should(HaveLen(2))

		repos := map[string]bool{"a": true, "b": true}
		for i := range 6 {
			repo := fmt.Sprint("r", i)
			repos[repo] = true
			for _, j := range []*journal.Journal{local.Journal, second.Journal} {
				_, _, err := j.AddTrigger(ctx, t.trigger(repo, "repo="+repo))
				Expect(err).NotTo(HaveOccurred())
			}
		}
		Eventually(local.Journal.TemplatesWithOpenTriggers).WithArguments(ctx).Should(BeEmpty())
		Expect(t.repos()).To(ConsistOf(slices.Collect(maps.Keys(repos))))
		Expect(t.Reasons("nightly")()).To(HaveLen(len(repos) + 2))
	})
})
