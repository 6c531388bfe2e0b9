package loop_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/test/scripted"
)

var _ = It("A model is told after each compaction of the skills that it had loaded", func() {
	long := look(strings.Repeat("x", 9000))
	full := scripted.Fail(400, "prompt is too long: 9000 tokens > 8000 maximum")
	summary := scripted.Say("I looked.")
	load := scripted.Use(tools.SkillName, scripted.Args{"name": "release", "text": "Tag it."})
	w := start(scripted.Anthropic, calls(load, long, full, summary, long, full, summary, done))
	skill := w.config.Tools[0]
	skill.Name = tools.SkillName
	w.config.Tools = append(w.config.Tools, skill)
	w.killAt("entries", 6, true)
	Expect(w.run().End).To(completeWith("Done."))
	Expect(w.Reasons()).To(HaveExactElements("ContextFull", "ContextCompacted", "ContextFull", "ContextCompacted"))
	Expect(strings.Count(w.said(), "You had loaded these skills: release. Load again")).To(Equal(1))
})
