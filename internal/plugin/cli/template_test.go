package cli

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("A template's file", func() {
	const tasks = "agents: [{name: a}], tasks: [{name: t, description: Go.}]"

	DescribeTable("is refused by validate for",
		func(spec, fault string) {
			code, _, errOut := offline("validate", "-f", file(object("AgentWorkflowTemplate", "nightly", spec)))
			Expect(code).To(Equal(1))
			Expect(errOut).To(ContainSubstring(fault))
		},
		Entry("a rule of the workflow's schema", "workflow: {timeout: soon, "+tasks+"}", "must be a positive duration"),
		Entry("a rule of its own", "concurrency: {policy: Skip, maxQueued: 3}, workflow: {"+tasks+"}", "goes with the policy Queue"),
		Entry("a schedule", `schedules: [{cron: "61 * * * *"}], workflow: {`+tasks+"}", "schedules[0]: cron"),
		Entry("a default that YAML changes", "parameters: [{name: p, default: 3.10}], workflow: {"+tasks+"}", "YAML reads 3.10"),
		Entry("an input that YAML changes",
			`parameters: [{name: p}], schedules: [{cron: "@daily", inputs: {p: NO}}], workflow: {`+tasks+"}", "YAML reads NO"),
	)

	It("has the graph of its workflow", func() {
		code, out, _ := offline("graph", "-f", "../../../config/samples/nightly-triage.yaml")
		Expect(code).To(BeZero())
		Expect(out).To(And(ContainSubstring(`n0["fetch"]`), ContainSubstring("n1 --> n2")))
	})
})
