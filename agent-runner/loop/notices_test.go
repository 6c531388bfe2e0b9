package loop_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = It("A job's notification does not repeat long output that TaskOutput has just returned", func() {
	output := strings.Repeat("a test has failed\n", 100)
	w := start(scripted.Anthropic, calls(scripted.Use("Bash", scripted.Args{"command": "make", "run_in_background": true}).
		And("TaskOutput", scripted.Args{"task_id": "bg_0001"}), done))
	w.task.Agent.Tools = []string{"Bash", "TaskOutput"}
	w.Job = func(string, protocol.JobQuery) protocol.Job {
		return protocol.Job{Phase: "Failed", Ended: true, Output: output}
	}
	Expect(w.run().last().Result()).To(HaveSuffix(output))
	Expect(w.said()).To(ContainSubstring("<task_notification id=\"bg_0001\">\nstatus: Failed\noutput: see the result above\n"))
})
