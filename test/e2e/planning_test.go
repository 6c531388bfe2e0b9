package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

func create(subject string) scripted.Reply {
	return scripted.Use("TaskCreate", scripted.Args{"subject": subject, "description": "Make the " + subject + ".", "activeForm": "Making the " + subject})
}

// diamondPlan is a planner's turns: the nodes, then the edges, then a wait for the last.
var diamondPlan = []scripted.Reply{
	create("top"), create("left"), create("right"), create("bottom"),
	scripted.Use("TaskUpdate", scripted.Args{"taskId": "1", "addBlocks": []string{"2", "3"}}),
	scripted.Use("TaskUpdate", scripted.Args{"taskId": "4", "addBlockedBy": []string{"2", "3"}}),
	scripted.Use("TaskOutput", scripted.Args{"task_id": "4"}),
	scripted.Say("Planned."),
}

const planned = `
agents: [{name: planner, tools: [TaskCreate]}]
tasks: [{name: plan, description: Plan it.}, {name: sum, description: Sum it up., blockedBy: [plan]}]
`

func diamondScript(plan []scripted.Reply, top scripted.Reply) scripted.Script {
	return scripted.Route(scripted.When("Plan it.", plan...), scripted.When("Sum it up.", scripted.Say("Summed.")),
		scripted.When("Make the top.", top), scripted.When("Make the left.", scripted.Say("the left half")),
		scripted.When("Make the right.", scripted.Say("the right half")), scripted.When("Make the bottom.", scripted.Say("the whole")))
}

var diamondTasks = map[string]v1alpha1.Phase{"wf-plan": v1alpha1.Completed, "wf-sum": v1alpha1.Completed,
	"wf-1": v1alpha1.Completed, "wf-2": v1alpha1.Completed, "wf-3": v1alpha1.Completed, "wf-4": v1alpha1.Completed}

var _ = Describe("A planner", func() {
	DescribeTable("builds a diamond that runners do in order", func(parallelism int) {
		gate := scripted.NewGate()
		s := cluster.Space(diamondScript(diamondPlan, scripted.Say("the peak").Behind(gate)))
		s.ApplyWorkflow(planned + fmt.Sprint("parallelism: ", parallelism))
		Eventually(table(s, "agenttasks")).Should(And(MatchRegexp(`wf-1 +Running .* Making the top`),
			MatchRegexp(`wf-4 +Blocked +wf-2,wf-3 .* bottom`), MatchRegexp(`wf-plan +Running .*waiting for the output of wf-4`)))
		gate.Open()

		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Phases()).To(Equal(diamondTasks))
		Expect(s.Requests("Make the left.")[0].Prompt()).To(ContainSubstring("the peak"))
		Expect(s.Requests("Make the bottom.")[0].Prompt()).To(And(ContainSubstring("the left half"), ContainSubstring("the right half")))
		Expect(s.Requests("Plan it.")[7].Result()).To(ContainSubstring("the whole"))
		Expect(s.Requests("Sum it up.")[0].Prompt()).To(And(ContainSubstring("Planned."), ContainSubstring("the peak"), ContainSubstring("the whole")))
	}, Entry("with room", 10), Entry("with a parallelism of 1", 1))

	It("leaves the same tasks when it is killed between any two tool calls", func() {
		var plan []scripted.Reply
		for _, reply := range diamondPlan {
			plan = append(plan, reply.Behind(scripted.NewGate()))
		}
		s := cluster.Space(diamondScript(plan, scripted.Say("the peak")))
		s.ApplyWorkflow(planned)
		killed := ""
		for _, reply := range plan {
			Eventually(reply.Gate.Reached).Should(Equal(1))
			Eventually(func() string { return s.Owner("wf-plan") }).ShouldNot(Equal(killed))
			killed = s.Owner("wf-plan")
			s.DeletePod(killed)
			Eventually(func() string { return s.Task("wf-plan").Status.Owner }).ShouldNot(Equal(killed))
			reply.Gate.Open()
		}
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Phases()).To(Equal(diamondTasks))
		Expect(s.Task("wf-4").Spec.BlockedBy).To(Equal([]string{"wf-2", "wf-3"}))
		Expect(s.Model.Count()).To(Equal(len(plan) + 5))
	})

	It("gives a task to exactly one of ten agents that race for it", func() {
		start, claimed, hold := scripted.NewGate(), scripted.NewGate(), scripted.NewGate()
		s := cluster.Space(scripted.Route(
			scripted.When("Offer.", create("prize"), scripted.Say("Offered.").Behind(hold)),
			scripted.Case{Script: func(r *scripted.Request) scripted.Reply {
				switch {
				case r.Turn() == 0:
					return scripted.Use("TaskUpdate", scripted.Args{"taskId": "1", "owner": "self"}).Behind(start)
				case r.Turn() == 2:
					return scripted.Say("won")
				case r.Results()[0].IsError:
					return scripted.Say("lost").Behind(claimed)
				}
				return scripted.Use("TaskUpdate", scripted.Args{"taskId": "1", "status": "completed", "output": "mine"}).Behind(claimed)
			}}))
		tasks := []string{"{name: offer, description: Offer.}"}
		for i := range 10 {
			tasks = append(tasks, fmt.Sprintf("{name: racer%d, description: Race.}", i))
		}
		s.ApplyWorkflow("parallelism: 11\nagents: [{name: a, tools: [TaskCreate], tasksPerPod: 4}]\ntasks: [" + strings.Join(tasks, ", ") + "]")
		Eventually(func() []int { return []int{start.Reached(), hold.Reached()} }).Should(Equal([]int{10, 1}))
		start.Open()
		Eventually(claimed.Reached).Should(Equal(10))
		winner := s.Owner("wf-1")
		claimed.Open()
		hold.Open()

		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(s.Task("wf-1").Status.Output).To(Equal("mine"))
		var winners []string
		for name := range s.Phases() {
			if s.Task(name).Status.Output == "won" {
				winners = append(winners, name)
			}
		}
		Expect(winners).To(Equal([]string{winner}))
	})
})
