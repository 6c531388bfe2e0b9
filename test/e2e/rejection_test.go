package e2e

import (
	"fmt"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/gitserver"
	"belay.dev/belay/test/scripted"
)

var _ = It(
	"A rejection in the sample that fixes a repository reaches the coder, and only the rework is pushed",
	func() {
		repo := gitserver.Start(cluster.Host, `echo start >file; git add .; git commit -qm Start`)
		commit := func(subject string) scripted.Reply {
			return bash("echo " + subject + " >>file && git commit -qam " + subject)
		}
		p := plugin{cluster.Space(scripted.Route(
			scripted.When("Plan a fix", scripted.Say("Change the file.")),
			scripted.When(
				"Review the patch",
				scripted.Use("Finish", scripted.Args{"outcome": "approved", "output": "Good."}),
			),
			scripted.When("Say why in the file.", commit("Explain"), scripted.Say("Explained.")),
			scripted.When("Carry out the plan", commit("Fix"), scripted.Say("Fixed.")),
		))}
		p.Apply(
			fmt.Sprintf(
				`{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {username: %s, password: %s}}`,
				gitserver.User,
				gitserver.Password,
			),
		)
		p.SetPrices()
		sample, err := os.ReadFile("../../config/samples/fix-repository.yaml")
		Expect(err).NotTo(HaveOccurred())
		p.Apply(strings.Replace(string(sample), "https://git.example.com/team/project.git", repo.URL, 1))

		p.AwaitTask("fix-approve", v1alpha1.WaitingInput)
		p.prints("reject", "fix", "-m", "Say why in the file.")
		p.AwaitTask("fix-approve-r2", v1alpha1.WaitingInput)
		Expect(repo.Run(`git branch --list 'belay/*'`)).To(BeEmpty())
		p.prints("approve", "fix")
		p.AwaitWorkflow("fix", v1alpha1.Completed)
		Expect(repo.Run(`git log --format=%s --branches='belay/*'`)).To(Equal("Explain\nFix\nStart"))
	},
)
