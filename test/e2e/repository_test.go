package e2e

import (
	"fmt"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/gitserver"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("the sample that fixes a repository", func() {
	It("goes from a clone through rework and a person to a pushed branch, and shows no model the credential", func() {
		repo := gitserver.Start(cluster.Host, `echo 'echo $(($1 - $2))' >add.sh; git add .; git commit -qm Start`)
		verdict := func(outcome, output string) scripted.Reply {
			return scripted.Use("Finish", scripted.Args{"outcome": outcome, "output": output})
		}
		s := cluster.Space(scripted.Route(
			scripted.When("Plan a fix", scripted.Use("Grep", scripted.Args{"pattern": "echo"}), scripted.Say("Use a plus.")),
			scripted.Case{Match: []string{"Review the patch"}, Script: func(r *scripted.Request) scripted.Reply {
				switch {
				case r.Turn() == 0:
					return bash("git diff origin/HEAD")
				case strings.Contains(r.Result(), "test.sh"):
					return verdict("approved", "Good.")
				}
				return verdict("needs-fix", "It lacks a test.")
			}},
			scripted.When("It lacks a test.",
				bash(`echo '[ $(sh add.sh 2 2) = 4 ]' >test.sh; git add . && git commit -qm Test`), scripted.Say("Tested.")),
			scripted.When("Carry out the plan",
				scripted.Use("Edit", scripted.Args{"file_path": "add.sh", "old_string": "-", "new_string": "+"}),
				background(`git status --short && [ $(sh add.sh 2 2) = 4 ]`),
				scripted.Use("TaskOutput", scripted.Args{"task_id": "bg_0001"}),
				bash(`git commit -qam Add; env; git fetch`), scripted.Say("Fixed.")),
		))
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {username: %s, password: %s}}`, gitserver.User, gitserver.Password))
		s.SetPrices()
		sample, err := os.ReadFile("../../config/samples/fix-repository.yaml")
		Expect(err).NotTo(HaveOccurred())
		s.Apply(strings.Replace(string(sample), "https://git.example.com/team/project.git", repo.URL, 1))

		var approval v1alpha1.AgentTask
		Eventually(func() []v1alpha1.AgentTask { return harness.List(s, &v1alpha1.AgentTaskList{}).Items }).Should(
			ContainElement(HaveField("Status.Phase", v1alpha1.WaitingInput), &approval))
		Expect(approval.Name).To(Equal("fix-approve"))
		Expect(repo.Run(`git branch --list 'belay/*'`)).To(BeEmpty())
		s.Patch(&approval, `spec: {answer: {outcome: approved}}`)
		s.AwaitWorkflow("fix", v1alpha1.Completed)

		Expect(repo.Run(`git log --format=%s --branches='belay/*'`)).To(Equal("Test\nAdd\nStart"))
		Expect(s.Jobs()).To(ConsistOf(HaveField("Status", And(HaveField("Phase", v1alpha1.Completed), HaveField("Output", " M add.sh\n")))))
		Expect(s.Model.Calls()).To(ContainElement(HaveField("Result()", ContainSubstring("could not read Username"))))
		Expect(s.Model.Calls()).To(HaveEach(HaveField("Body", Not(ContainSubstring(gitserver.Password)))))
	})
})
