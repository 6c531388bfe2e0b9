package e2e

import (
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

var _ = It("An editor tells an agent and cannot approve, and an approver sees the evidence and only answers", func() {
	gate := scripted.NewGate()
	s := cluster.Space(func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Turn() == 0:
			return bash("echo first >fix.txt").Behind(gate)
		case r.Turn() == 1 && strings.Contains(r.Last().Text, "Add a line."):
			return bash("echo second >>fix.txt")
		}
		return scripted.Say("I have fixed it.")
	})
	as := func(user string, args ...string) string {
		args = append(args, "--namespace", s.Name, "--as", user, "--as-group", user+"s")
		out, _ := exec.Command("kubectl", args...).CombinedOutput()
		return string(out)
	}
	for _, binding := range []string{"editors --clusterrole edit", "sres --clusterrole belay-approver"} {
		group := strings.Fields(binding)[0]
		Expect(kubectl(s, strings.Fields("create rolebinding "+binding+" --group "+group)...)).Error().NotTo(HaveOccurred())
	}
	s.ApplyWorkflow(`
agents: [{name: a, tools: [Bash]}]
tasks:
- {name: code, description: Fix.}
- {name: gate, human: true, description: Ship., blockedBy: [code], approvers: {groups: [sres]}}`)
	Eventually(gate.Reached).Should(Equal(1))
	Expect(as("editor", "belay", "tell", "wf/code", "Add a line.")).To(Equal("wf/code told\n"))
	gate.Open()
	s.AwaitTask("wf-gate", v1alpha1.WaitingInput)

	Expect(as("editor", "belay", "approve", "wf")).To(ContainSubstring("takes an answer only from: group sres"))
	Expect(as("editor", "annotate", "agenttask", "wf-gate", v1alpha1.AnnotationAnsweredBy+"=sre\nforged\nsres")).
		To(ContainSubstring("can only have your own name"))
	Expect(as("editor", "patch", "agenttask", "wf-gate", "--type", "merge", "-p",
		`{"spec": {"answer": {"question": 1, "outcome": "approved"}}}`)).To(ContainSubstring("patched"))
	Expect(s.AwaitTask("wf-gate", v1alpha1.WaitingInput).Status.Message).To(ContainSubstring("is unnamed"))

	for _, act := range []string{"get secrets", "create agenttasks", "delete agenttasks", "patch agentworkflows",
		"create serviceaccounts/belay-files --subresource token", "create serviceaccounts/belay-reader --subresource token"} {
		Expect(as("sre", strings.Fields("auth can-i "+act)...)).To(HavePrefix("no"), act)
	}
	Expect(as("sre", "belay", "cancel", "wf/gate")).To(ContainSubstring("change nothing else"))
	Expect(as("sre", "belay", "approve", "wf")).To(And(ContainSubstring("│ I have fixed it."),
		ContainSubstring("│ Add a line."), ContainSubstring("+first\n+second\n"), ContainSubstring("wf-gate approved")))
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	Expect(as("editor", "belay", "history", "wf")).To(MatchRegexp(`(?s)Told; by editor.*answered by sre`))
	Expect(s.Model.Count()).To(Equal(3))
})
