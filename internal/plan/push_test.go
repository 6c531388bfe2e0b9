package plan_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/speccheck"
)

var _ = Describe("A push task", func() {
	const repository = `
workspace: {git: {url: "https://git.example.com/a/b"}}
agents: [{name: x, tools: [Bash]}, {name: reader, tools: [Read]}]
`
	const delivery = repository + `tasks:
- {name: code, agent: x}
- {name: slow, agent: x}
- {name: gate, human: true, blockedBy: [code]}
- {name: sum, agent: reader, blockedBy: [gate]}
- {name: deliver, push: {}, blockedBy: [sum]}`
	var s *sim
	handed := func(id string) protocol.Versions { return s.world.Past.VersionsBefore(s.task(id).Name) }
	reachPush := func() {
		s.answer("gate", v1alpha1.Answer{Outcome: "approved"})
		s.finish("sum")
	}
	BeforeEach(func() {
		s = start(delivery)
		s.prepared()
		s.save("code", 0, "cloned")
		s.save("slow", 0, "cloned")
		s.write("code", 1)
	})

	It("gets the files that the approval was about, whatever has been written since", func() {
		s.save("code", 1, "coded")
		s.finish("code")
		want := protocol.Versions{Before: "cloned", After: "coded"}
		Expect(handed("gate")).To(Equal(want))
		Expect(s.world.Past.VersionsOf(s.task("gate").Name)).To(Equal(want), "as kubectl belay diff shows them")
		s.save("slow", 1, "with more")
		s.finish("slow")
		reachPush()
		Expect(handed("deliver")).To(Equal(want))
		Expect(s.world.Past.VersionsOf(s.task("deliver").Name)).To(Equal(want), "as kubectl belay diff shows them")
		Expect(s.assignment("deliver").Push.Approved).To(BeTrue())
	})

	It("does not count as approved with no person before it", func() {
		s = start(repository + `tasks: [{name: code, agent: x}, {name: deliver, push: {}, blockedBy: [code]}]`)
		s.prepared()
		s.finish("code")
		Expect(s.assignment("deliver").Push.Approved).To(BeFalse())
	})

	It("is told if the store lacks its blockers' last files", func() {
		s.finish("code")
		reachPush()
		Expect(handed("deliver").Behind).To(ContainSubstring("has finished with"))
	})

	It("may replace what a round has begun to push, even one that a rewind has undone", func() {
		s.save("code", 1, "coded")
		s.finish("code")
		pushing := protocol.Request{Pushing: &protocol.Pushing{Branch: "b", Commit: "new", Replaces: "old"}}
		Expect(s.ask("slow", pushing).IsError).To(BeTrue(), "an agent's shell can send this too")
		s.finish("slow")
		reachPush()
		Expect(s.assignment("deliver").Push.Own).To(BeEmpty())
		Expect(s.ask("deliver", pushing).IsError).To(BeFalse())
		s.fail("deliver")
		Expect(s.request(v1alpha1.ActionRewind, "deliver", 0)).To(BeEmpty())
		s.prepared()
		Expect(s.assignment("deliver").Push.Own).To(ConsistOf("new", "old"))
	})

	DescribeTable("is refused", func(spec, fault string) {
		Expect(speccheck.Workflow(parse(spec))).Error().To(MatchError(ContainSubstring(fault)))
	},
		Entry(nil, `tasks: [{name: p, push: {}}]`, "needs workspace.git"),
		Entry(nil, `{workspace: {checkpoints: false, git: {url: u}}, tasks: [{name: p, push: {}}]}`, "from the store"),
		Entry(nil, repository+`tasks: [{name: p, push: {}, agent: x}]`, "takes no agent"),
		Entry(nil, repository+`tasks: [{name: p, push: {}, outcomes: [a]}]`, "takes no outcomes"),
		Entry(nil, repository+`tasks: [{name: p, push: {branch: "a:refs/heads/main"}}]`, "not the name of a Git branch"),
		Entry(nil, repository+`tasks: [{name: p, push: {pullRequest: {forge: GitHub}}}]`, "needs a token"),
		Entry(nil, repository+`tasks: [{name: a, agent: reader}, {name: p, push: {}, blockedBy: [a]}]`, "nothing to push"),
		Entry(nil, repository+`tasks: [{name: a, agent: x}, {name: b, agent: x}, {name: ok, human: true, blockedBy: [a]},
  {name: p, push: {}, blockedBy: [ok, b]}]`, `would push what "b" writes, which "ok" is not shown`),
	)
})
