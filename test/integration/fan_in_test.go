package integration

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
)

var _ = It("Many readers of many large outputs all start, and none loses its lease", func() {
	const writers, readers = 128, 32
	var blockers, tasks []string
	for i := range writers {
		name := fmt.Sprint("write-", i)
		blockers = append(blockers, name)
		tasks = append(tasks, fmt.Sprintf("{name: %s, agent: writer, description: Write.}", name))
	}
	for i := range readers {
		tasks = append(tasks, fmt.Sprintf("{name: read-%d, agent: reader, description: Read., blockedBy: [%s]}",
			i, strings.Join(blockers, ", ")))
	}
	s := local.Space(done)
	s.ApplyWorkflow(`
parallelism: 32
workspace: {checkpoints: false}
agents:
- {name: writer, command: [sh, -c, "yes 'A line of the report.' | head -c 1000000"]}
- {name: reader, tools: [Glob]}
tasks: [` + strings.Join(tasks, ", ") + `]`)
	for i := range writers {
		s.AwaitTask("wf-write-"+fmt.Sprint(i), v1alpha1.Completed)
	}
	s.AwaitWorkflow("wf", v1alpha1.Completed)

	Expect(s.Events()).NotTo(ContainElement(HaveField("Reason", BeElementOf("Resumed", "Retrying"))))
	Expect(s.Model.Count()).To(Equal(readers))
	for _, request := range s.Requests("Read.") {
		Expect(request.Prompt()).To(ContainSubstring("write-127"))
		Expect(len(request.Prompt())).To(BeNumerically("~", 150<<10, 30<<10))
	}
})
