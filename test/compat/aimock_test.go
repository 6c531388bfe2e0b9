package compat_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/loop/looptest"
	"belay.dev/belay/internal/protocol"
)

var _ = Describe("aimock", func() {
	for _, api := range apis {
		Describe("on "+api, Ordered, ContinueOnFailure, func() {
			var url string
			BeforeAll(func() {
				url = serve("node", "node_modules/@copilotkit/aimock/dist/cli.js", "--fixtures", "testdata/fixtures.json", "--strict", "--chunk-size", "5")
			})

			// The model's id picks the fixtures.
			DescribeTable("the loop", func(model string, end OmegaMatcher, reasons ...string) {
				task := looptest.Assignment(api)
				task.Models[0].ID = model
				gateway := run(url, task)
				Expect(gateway.End).To(end)
				Expect(gateway.Reasons()).To(HaveExactElements(reasons))
			},
				Entry("runs two calls at once after reasoning", "tools", completeWith("Both were echoed.")),
				Entry("escalates and continues", "long", completeWith("first half, second half"), "OutputEscalated", "OutputContinued"),
				Entry("backs off from a 429, a 529 and a dropped connection", "busy", completeWith("At last."), "ModelBackoff", "ModelBackoff", "ModelBackoff"),
				Entry("compacts", "full", completeWith("It fits."), "ContextFull", "ContextCompacted"),
				Entry("stops when the quota is spent", "poor", HaveField("Fail.Reason", "QuotaExhausted")),
			)
		})
	}
})

func completeWith(output string) OmegaMatcher {
	return HaveField("Finish", &protocol.Finish{Output: output})
}
