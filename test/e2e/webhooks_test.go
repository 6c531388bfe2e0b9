package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/deliveries"
	"belay.dev/belay/test/gitserver"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("the samples with webhooks", func() {
	It("review a pull request and fix a labelled issue, from deliveries to the Service", func(ctx context.Context) {
		repo := gitserver.Start(cluster.Host, `echo 'echo $(($1 - $2))' >add.sh; git add .; git commit -qm Start
			git switch -qc topic; echo 'echo $(($1 * $2))' >add.sh; git commit -qam Multiply; git switch -q main`)
		const review = `add.sh:1 "multiplies" 🧗`
		s := cluster.Space(scripted.Route(
			scripted.When("Review the pull request", bash("cat add.sh"), scripted.Say(review)),
			scripted.When("Fix the issue",
				bash(`sed -i s/-/+/ add.sh; git commit -qam Add`),
				scripted.Say("Fixed.")),
		))
		chat, forge := s.StartReceiver("chat"), s.StartReceiver("forge")
		s.Apply(deliveries.SecretYAML)
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {username: %s, password: %s}}`,
			gitserver.User, gitserver.Password))
		s.SetPrices()
		toLocal := strings.NewReplacer(
			"https://github.com/example/project.git", repo.URL, "https://api.github.com/repos/example/project", forge.URL)
		for _, name := range []string{"review-pull-requests", "fix-labelled-issues"} {
			sample, err := os.ReadFile(harness.Root("config/samples/" + name + ".yaml"))
			Expect(err).NotTo(HaveOccurred())
			s.Apply(toLocal.Replace(string(sample)))
		}

		opened := deliveries.GitHub("pull_request", deliveries.Payload("github-pull_request",
			"pull_request.head.sha", repo.Run("git rev-parse topic"), "pull_request.base.sha", repo.Run("git rev-parse main")))
		labelledBy := func(sender int) deliveries.Delivery {
			return deliveries.GitHub("issues", deliveries.Payload("github-issues",
				"action", "labeled", "label.name", "belay", "issue.author_association", "NONE", "sender.id", sender))
		}
		const author, member = 1, 2
		reviewing := s.Deliver(ctx, "review", "github", opened)
		Expect(reviewing.Result).To(Equal("Accepted"), reviewing.Message)
		Expect(s.Deliver(ctx, "review", "github", opened).Run).To(Equal(reviewing.Run))
		Expect(s.Deliver(ctx, "fix-issue", "github", labelledBy(author)).Result).To(Equal("DeliveryIgnored"))
		fixing := s.Deliver(ctx, "fix-issue", "github", labelledBy(member))

		s.AwaitWorkflow(reviewing.Run, v1alpha1.Completed)
		Expect(s.Requests("Review the pull request")).To(ContainElement(HaveField("Result()", ContainSubstring("$1 * $2"))))
		Expect(s.Task(reviewing.Run + "-post").Status.Output).To(ContainSubstring("#1347"))
		Expect(forge.Messages()).To(HaveExactElements(HaveField("Body", MatchJSON(fmt.Sprintf(`{"body": %q}`, review)))))

		s.AwaitWorkflow(fixing.Run, v1alpha1.Completed)
		Expect(repo.Run(`git log --format=%s --branches='belay/*'`)).To(Equal("Add\nStart"))
		Eventually(chat.Messages).Should(HaveExactElements(HaveField("Body", ContainSubstring("kubectl belay output "+fixing.Run))))
		Expect(harness.List(s, &v1alpha1.AgentWorkflowList{}).Items).To(HaveLen(2))
		Expect(s.Model.Calls()).To(HaveEach(HaveField("Body", Not(ContainSubstring(gitserver.Password)))))
	})
})
