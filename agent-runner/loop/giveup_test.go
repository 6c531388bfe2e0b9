package loop_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A model that gives up", func() {
	endWithoutTools := func(text string) protocol.Request {
		w := start(scripted.OpenAIChat, calls(scripted.Say(text)))
		w.config.Tools = nil
		return w.run().End
	}

	DescribeTable("fails its task, however it sets the words", func(text string) {
		Expect(endWithoutTools(text)).To(failWith("AgentGaveUp", "No text was given."))
	},
		Entry(nil, "**TASK FAILED**: No text was given."),
		Entry(nil, "## TASK FAILED\n\nNo text was given."),
		Entry(nil, "TASK FAILED - No text was given."),
		Entry(nil, "No text was given.\n\nTASK FAILED: I cannot translate it.\n"),
	)

	DescribeTable("is not one that quotes the words", func(text string) {
		Expect(endWithoutTools(text)).To(completeWith(text))
	},
		Entry(nil, "The log says TASK FAILED: no disk."),
		Entry(nil, "The log ends with:\n```\nTASK FAILED: no disk\n```"),
		Entry(nil, "TASK FAILED is printed by main.go."),
	)

	It("fails its task with those words even if it has the tool", func() {
		w := start(scripted.OpenAIChat, calls(scripted.Say("TASK FAILED: No key.")))
		Expect(w.run().End).To(failWith("AgentGaveUp", "No key."))
	})

	It("fails its task even if it misnames the reason", func() {
		misnamed := scripted.Use("Fail", scripted.Args{"message": "No key."})
		w := start(scripted.OpenAIChat, calls(misnamed, scripted.Say("I could not do it.")))
		Expect(w.run().End).To(failWith("AgentGaveUp", "No key."))
	})
})
