package loop_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

// useWorkspace gives a world the real tools on an empty folder, which it returns.
func (w *world) useWorkspace(names ...string) string {
	dir := GinkgoT().TempDir()
	w.config.Outputs = &tools.Outputs{Dir: filepath.Join(GinkgoT().TempDir(), "task")}
	workspace := tools.Workspace{Dir: dir, Outputs: w.config.Outputs,
		Processes: process.NewGroup(dir, []string{"PATH=/usr/bin:/bin"})}
	DeferCleanup(workspace.Processes.Close)
	w.task.Agent.Tools, w.config.Tools = names, workspace.Tools(names)
	return dir
}

var _ = Describe("What one turn adds to the conversation", func() {
	keptIn := regexp.MustCompile(`starts in line \d+ of (\S+),`)

	DescribeTable("fits the window, and leaves nothing out of reach", func(api scripted.API, window, most int) {
		const commands, reads = 2, 40
		var flood scripted.Reply
		for range commands {
			flood = flood.And("Bash", scripted.Args{"command": `seq 100000; printf '\377\0'`})
		}
		for range reads {
			flood = flood.And("Read", scripted.Args{"file_path": "long"})
		}
		var firstTurn []scripted.ToolResult
		w := start(api, func(r *scripted.Request) scripted.Reply {
			switch callNumber(r) {
			case 1:
				return flood
			case 2:
				firstTurn = r.Results()
				path := keptIn.FindStringSubmatch(firstTurn[commands-1].Text)[1]
				return scripted.Use("Read", scripted.Args{"file_path": path, "offset": 50000, "limit": 1})
			}
			return done
		})
		w.task.Models[0].ContextWindow = int32(window)
		long := strings.Repeat(strings.Repeat("x", 99)+"\n", 1000)
		Expect(os.WriteFile(filepath.Join(w.useWorkspace("Bash", "Read"), "long"), []byte(long), 0o600)).To(Succeed())

		Expect(w.run().End).To(completeWith("Done."))
		Expect(w.Reasons()).To(BeEmpty())
		Expect(w.last().Result()).To(HavePrefix(" 50000\t50000\n"))
		total := 0
		for _, result := range firstTurn {
			total += len(result.Text)
			Expect(result.Text).To(MatchRegexp(`which has it all|Read the rest with offset|Make the call again`))
		}
		Expect(firstTurn).To(HaveLen(commands + reads))
		Expect(total).To(BeNumerically("<", most))
	},
		Entry("where that is unknown", scripted.Anthropic, 0, 100<<10),
		Entry("where that is 32,000 tokens", scripted.OpenAIResponses, 32000, 20<<10),
		Entry("where that is 8,000 tokens", scripted.OpenAIChat, 8000, 8<<10),
	)

	It("asks for smaller pages of other tasks' outputs, and shortens no answer of a person", func() {
		answer := strings.Repeat("y", 20000)
		w := start(scripted.Anthropic, calls(
			scripted.Use("TaskOutput", scripted.Args{"task_id": "plan"}).And("AskUser", scripted.Args{"question": "Why?"}), done))
		w.useWorkspace("TaskOutput", "AskUser")
		w.task.Models[0].ContextWindow = 32000
		w.Answer = func(request protocol.Request) *protocol.Reply {
			if request.AskUser != nil {
				return &protocol.Reply{Text: answer}
			}
			return &protocol.Reply{Text: fmt.Sprint(request.TaskOutput.Limit)}
		}
		Expect(w.run().results()).To(Equal([]string{"13952", answer}))
	})
})
