package plan_test

import (
	"fmt"
	"os"
	"regexp"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

var _ = Describe("Where two things meet", func() {
	It("keeps a result that arrives with a cancel, and goes on with its conversation and its created task", func() {
		s := start(`tasks: [{name: plan}]`)
		s.create("plan", "work")
		s.file("plan", protocol.Request{Finish: &protocol.Finish{Output: "planned"}})
		s.world.Cancel = true
		s.settle()
		Expect(s.phases()).To(Equal("1 Cancelled, plan Cancelled"))
		Expect(s.task("plan").Result.Output).To(Equal("planned"))
		s.world.Cancel = false
		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.phases()).To(Equal("1 Running, plan/2 Running"))
		Expect(s.assignment("plan").From).To(Equal(&protocol.Origin{RunID: "plan.1-1"}))
	})

	It("retries a failed branch without the task that chose it", func() {
		s := start(`
tasks:
- {name: check, outcomes: [complete, incomplete]}
- {name: more, onDemand: true}
- {name: fast, blockedBy: [check]}
- {name: publish, blockedBy: [check, more]}
transitions: [{from: check, event: incomplete, to: more}]`)
		s.finish("check:incomplete")
		s.fail("more")
		Expect(s.phases()).To(Equal("check Completed, fast Skipped, more Failed, publish Skipped"))
		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.phases()).To(Equal("check Completed, fast Skipped, more/2 Running, publish Blocked"))
		s.finish("more", "publish")
		Expect(s.root()).To(Equal("Completed"))
	})

	It("hands a command that is retried the review that it was sent back with, and its own draft", func() {
		s := start(`
agents: [{name: own, command: [agent]}]
tasks: [{name: write}, {name: review, blockedBy: [write], outcomes: [good, needs-fix]}]
transitions: [{from: review, event: needs-fix, to: write}]`)
		s.finish("write", "review:needs-fix")
		s.fail("write")
		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.assignment("write")).To(And(
			HaveField("Round", BeEquivalentTo(3)),
			HaveField("Feedback", ConsistOf(HaveField("Event", "needs-fix"))),
			HaveField("Previous.RunID", "write.1-1")))
	})

	It("runs the created tasks of one that is retried after a row has ended the workflow", func() {
		s := start(`
tasks: [{name: plan}]
transitions: [{from: plan, event: failed, end: Failed}]`)
		s.create("plan", "work")
		s.fail("plan")
		s.request(v1alpha1.ActionRetry, "", 0)
		s.finish("plan", "1")
		Expect(s.root()).To(Equal("Completed"))
	})

	It("lets a claimed task wait for its own created task after its claimer is deleted", func() {
		s := start(`
agents: [{name: lead, tools: [TaskCreate], delegatesTo: [other]}, {name: other, tools: [TaskCreate]}]
tasks: [{name: plan, agent: lead}]`)
		s.ask("plan", protocol.Request{TaskCreate: &protocol.TaskCreate{Subject: "part", Agent: "other"}})
		s.create("plan", "helper")
		s.ask("plan", protocol.Request{TaskOutput: &protocol.TaskOutput{TaskID: "1"}})
		s.create("1", "detail")
		s.world.Cancel = true
		s.settle()
		s.world.Cancel = false
		s.world.Pools["other"] = plan.Pool{Key: "pool", ModelProblem: "its model is missing"}
		s.request(v1alpha1.ActionRetry, "", 0)
		s.update("2", update{TaskID: "1", Status: "completed"})
		s.update("plan", update{TaskID: "2", Status: "deleted"})
		Expect(s.phases()).To(Equal("1/2 Running, 3 Pending, plan/2 Running"))
	})

	It("leaves nothing waiting under a lone task that is retried and then skipped", func() {
		s := startLone(v1alpha1.AgentTaskSpec{
			BlockedBy: []string{"first"}, Agent: &v1alpha1.Agent{Tools: []v1alpha1.Tool{"TaskCreate"}},
		})
		s.world.External = map[string]plan.External{"first": {Identity: "old", Round: 1, Over: true, Passed: true}}
		s.settle()
		s.create(statelog.LoneID, "part")
		s.fail(statelog.LoneID)
		s.world.External = map[string]plan.External{"first": {Identity: "new", Round: 1, Over: true}}
		s.request(v1alpha1.ActionRetry, "", 0)
		Expect(s.phases()).To(Equal("1 Cancelled, main/2 Skipped"))
	})

	It("takes every result before a cancel, when they need more than one pass", func() {
		s := start(`tasks: [{name: a}, {name: b}]`)
		s.world.Cancel, s.world.MoreResults = true, true
		s.finish("a")
		Expect(s.last.Wake).To(BeTemporally("~", s.world.Now, time.Second))
		s.world.MoreResults = false
		s.finish("b")
		Expect(s.root()).To(Equal("Completed"))
	})

	It("journals a rework as the manual's worked example shows", func() {
		s := start(review)
		s.finish("write")
		before := len(s.world.Past.Records)
		s.finish("review:needs-fix")
		var rows []string
		for _, record := range s.world.Past.Records[before:] {
			for _, t := range record.Transitions {
				rows = append(rows, describeTransition(record.Record, t))
			}
		}
		manual, err := os.ReadFile("../../docs/architecture.md")
		Expect(err).NotTo(HaveOccurred())
		shown := regexp.MustCompile(`(?m)^\| \d+ \| \d+ (\|[^|]+){3}\|`).FindAllString(string(manual), -1)
		Expect(rows).To(ConsistOf(shown))
	})
})

func describeTransition(record statelog.Record, t statelog.Transition) string {
	if record.Round == nil {
		return fmt.Sprintf("| %d | %d | The workflow | `%s` | %s |", record.Commit, t.Number, t.Cause, t.Phase)
	}
	round := record.Round
	return fmt.Sprintf("| %d | %d | `%s` %d | `%s` | %s |", record.Commit, t.Number, round.ID, round.Number, t.Cause, t.Phase)
}
