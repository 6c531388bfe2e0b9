package templateplan_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/speccheck"
	"belay.dev/belay/internal/templateplan"
)

const cloning = `parameters: [{name: ref}], workflow: {workspace: {git: {url: "https://git.test/a", revisionInput: ref}}}`

var _ = DescribeTable("A template is invalid with",
	func(fields, message string) {
		Expect(templateplan.Check(template(fields))).To(MatchError(ContainSubstring(message)))
	},
	Entry("too few fields", `schedules: [{cron: "0 2 * *"}]`, `schedules[0]: cron "0 2 * *"`),
	Entry("seconds", `schedules: [{cron: "0 0 2 * * *"}]`, "schedules[0]: cron"),
	Entry("a day that never comes", `schedules: [{cron: "0 0 30 2 *"}]`, "schedules[0]: cron"),
	Entry("an empty list of minutes", `schedules: [{cron: ", 2 * * *"}]`, "has a field with no value"),
	Entry("an interval", `schedules: [{cron: "@every 1h"}]`, "names no times"),
	Entry("a zone in cron", `schedules: [{cron: "CRON_TZ=UTC 0 2 * * *"}]`, "put the time zone in timeZone"),
	Entry("an unknown zone", `schedules: [{cron: "@daily", timeZone: Europe/Bonn}]`, `"Europe/Bonn" is not a time zone`),
	Entry("the manager's own zone", `schedules: [{cron: "@daily", timeZone: Local}]`, `"Local" is not a time zone`),
	Entry("a schedule that lacks an input", `parameters: [{name: repo}], schedules: [{cron: "@daily"}]`,
		`schedules[0]: parameter "repo" has no default`),
	Entry("a schedule with an unknown input", `schedules: [{cron: "@daily", inputs: {repo: a}}]`, `"repo" is not a parameter`),
	Entry("concurrency by nothing", `concurrency: {policy: Skip, by: repo}`, `concurrency.by names "repo"`),
	Entry("a parameter that is fixed too", `parameters: [{name: a}], workflow: {inputs: {a: b}}`, "both a parameter and"),
	Entry("a cancelled workflow", `workflow: {cancel: true}`, "would cancel every run"),
	Entry("a faulty workflow", `workflow: {transitions: [{from: nobody, event: done, end: Failed}]}`, "workflow: "),
	Entry("a revision from no input", strings.Replace(cloning, "name: ref", "name: other", 1), `names "ref", which is not an input`),
)

var _ = Describe("A run", func() {
	newRun := func(fields string, inputs map[string]string) (*v1alpha1.AgentWorkflow, error) {
		return templateplan.NewRun(template(fields), templateplan.Start{Name: "nightly-1", Inputs: inputs})
	}

	It("has the given inputs, the defaults and the workflow's own", func() {
		const fields = `parameters: [{name: a, default: x}, {name: b, default: ""}, {name: c, default: 7}], workflow: {inputs: {d: z}}`
		Expect(must(newRun(fields, map[string]string{"a": ""})).Spec.Inputs).To(
			Equal(map[string]v1alpha1.Text{"a": "", "b": "", "c": "7", "d": "z"}))
		Expect(newRun(fields, map[string]string{"d": "y"})).Error().To(MatchError(ContainSubstring("not a parameter")))
		Expect(newRun(fields, map[string]string{"a": "\xff"})).Error().To(MatchError(ContainSubstring("not UTF-8")))
		Expect(newRun(fields, map[string]string{"a": strings.Repeat("x", 1<<20)})).Error().To(
			MatchError("the inputs have 1024 KiB as JSON, and may have 512"))
		Expect(newRun(fields, map[string]string{"a": strings.Repeat("<", 250<<10)})).Error().To(
			MatchError("the inputs have 1500 KiB as JSON, and may have 512"))
	})

	DescribeTable("gives up its volume at its end, unless that would lose the only copy of its files",
		func(workspace string, retention v1alpha1.Duration) {
			Expect(must(newRun("workflow: {workspace: {"+workspace+"}}", nil)).Spec.Workspace.Retention).To(Equal(retention))
		},
		Entry(nil, "", v1alpha1.Duration("1s")),
		Entry(nil, "retention: 1d", v1alpha1.Duration("1d")),
		Entry(nil, "claimName: mine", v1alpha1.Duration("")),
		Entry(nil, "checkpoints: false", v1alpha1.Duration("")),
		Entry(nil, "isolated: true", v1alpha1.Duration("")),
	)

	It("has the template's labels, except those that GitOps tools track by", func() {
		t := template("")
		t.Labels = map[string]string{"team": "shop", "app.kubernetes.io/instance": "agents"}
		t.Annotations = map[string]string{"argocd.argoproj.io/tracking-id": "agents"}
		run := must(templateplan.NewRun(t, templateplan.Start{}))
		Expect(run.Labels).To(Equal(map[string]string{"team": "shop", v1alpha1.LabelTemplate: "nightly"}))
		Expect(run.Annotations).To(HaveEach(Not(Equal("agents"))))
	})

	It("is not made with an input that forEach cannot take", func() {
		t := template(`parameters: [{name: list}], workflow: {agents: [{name: a}]}`)
		t.Spec.Workflow.Tasks = []v1alpha1.WorkflowTask{{Name: "each", Description: "Go.", ForEach: &v1alpha1.ForEach{Input: "list"}}}
		Expect(templateplan.Check(t)).To(Succeed())
		Expect(templateplan.NewRun(t, templateplan.Start{Inputs: map[string]string{"list": "[1]"}})).NotTo(BeNil())
		Expect(templateplan.NewRun(t, templateplan.Start{Inputs: map[string]string{"list": "one"}})).Error().To(HaveOccurred())
	})

	It("has a name of its own that is a valid one, whatever the template's", func() {
		name := v1alpha1.RunName(strings.Repeat("a", 39)+".b", "../ $(key)")
		Expect(name).To(MatchRegexp(`^a{39}-[a-z2-7]{10}$`))
		Expect(v1alpha1.RunName(strings.Repeat("a", 39)+".c", "../ $(key)")).NotTo(Equal(name))
	})

	It("takes its revision from an input only if Git can read that as nothing but a name", func() {
		Expect(templateplan.Check(template(cloning))).To(Succeed())
		for _, revision := range []string{"main", "refs/pull/7/head", "v1.2", "0a1b2c3d", "fix/ü", "$(HOME);`id`"} {
			spec := must(speccheck.Workflow(must(newRun(cloning, map[string]string{"ref": revision})).Spec))
			Expect(spec.Workspace.Git.Revision).To(Equal(revision))
		}
		for _, revision := range []string{"", "--upload-pack=x", "+main", "a:refs/heads/b", "a b", "a\nb", "a..b", "@", "@{-1}",
			"main~1", ":/fix", "refs/*", "../a", "/a", "a/", "a.lock", strings.Repeat("a", 256)} {
			Expect(newRun(cloning, map[string]string{"ref": revision})).Error().To(
				MatchError(ContainSubstring("is not the name of a Git branch")), revision)
		}
	})
})
