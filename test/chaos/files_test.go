package chaos

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

// This file has a workload's ways of changing files, and the audit that works out from the journal alone what each
// file must then hold.

// writeFiles is a turn that adds a file, replaces one, appends to one, and now and then removes one. The sleep gives
// faults a call to meet.
func writeFiles(task string, turn int) scripted.Reply {
	write := func(name string, lines int) scripted.Args {
		line := fmt.Sprintf("%s wrote %s in turn %d\n", task, name, turn)
		return scripted.Args{"file_path": task + "/" + name, "content": strings.Repeat(line, lines)}
	}
	reply := scripted.Use("Write", write(fmt.Sprint("file-", turn), 20)).
		And("Write", write("latest", 1)).
		And("Bash", scripted.Args{"command": fmt.Sprintf("echo turn-%d >>%s.log; sleep 0.5", turn, task)})
	if turn%3 == 0 {
		reply = reply.And("Bash", scripted.Args{"command": fmt.Sprintf("rm -f %s/file-%d", task, turn-1)})
	}
	return reply
}

var (
	appendCommand = regexp.MustCompile(`^echo (\S+) >>([^;]+);`)
	removeCommand = regexp.MustCompile(`^rm -f (\S+)$`)
	lostTurn      = regexp.MustCompile(`tool calls of turn (\d+)`)
)

// content is what a path holds. Its zero value is no file.
type content struct {
	exists bool
	text   string
}

// change is what one of writeFiles' calls does.
type change struct {
	path  string
	apply func(content) content
}

func changeOf(call protocol.ToolCall) change {
	var input struct {
		Path             string `json:"file_path"`
		Content, Command string
	}
	Expect(json.Unmarshal(call.Input, &input)).To(Succeed())
	if words := appendCommand.FindStringSubmatch(input.Command); words != nil {
		return change{words[2], func(old content) content { return content{true, old.text + words[1] + "\n"} }}
	}
	if words := removeCommand.FindStringSubmatch(input.Command); words != nil {
		return change{words[1], func(content) content { return content{} }}
	}
	Expect(call.Name).To(Equal("Write"))
	return change{input.Path, func(content) content { return content{true, input.Content} }}
}

// journaledCall is a tool call with what the journal says became of it.
type journaledCall struct {
	change
	task string
	turn int32
	// A call is in doubt if it was interrupted, or if the model was told that its turn's files were lost. One that is
	// neither done nor in doubt was refused.
	done, inDoubt bool
}

// journaledCalls returns a workflow's tool calls in their order, and how many turns each task was told it had lost.
func journaledCalls(history []protocol.Record) (calls []*journaledCall, losses map[string]int) {
	byID := map[string]*journaledCall{}
	losses = map[string]int{}
	for _, record := range history {
		var entry protocol.Entry
		switch protocol.EntryKind(record.Kind) {
		case protocol.EntryAssistant, protocol.EntryToolResult, protocol.EntryRecovery:
			Expect(json.Unmarshal(record.Data, &entry)).To(Succeed())
		}
		for _, call := range entry.Calls {
			journaled := &journaledCall{change: changeOf(call), task: record.Task, turn: entry.Turn}
			calls, byID[record.RunID+call.ID] = append(calls, journaled), journaled
		}
		switch {
		case entry.Kind == protocol.EntryToolResult:
			call := byID[record.RunID+entry.CallID]
			call.done = !entry.IsError
			call.inDoubt = call.inDoubt || entry.Reason == protocol.ReasonInterrupted
		case entry.Reason == protocol.ReasonFilesLost:
			losses[record.Task]++
			words := lostTurn.FindStringSubmatch(entry.Text)
			Expect(words).NotTo(BeEmpty(), "a loss names no turn: %s", entry.Text)
			for _, call := range calls {
				lost := call.task == record.Task && strconv.Itoa(int(call.turn)) == words[1]
				call.inDoubt = call.inDoubt || lost && call.done
			}
		}
	}
	return calls, losses
}

// possibleContents plays the calls. A call that is in doubt may have had its whole effect, or none.
func possibleContents(calls []*journaledCall) map[string][]content {
	possible := map[string][]content{}
	for _, call := range calls {
		before, known := possible[call.path]
		if !known {
			before = []content{{}}
		}
		var after []content
		for _, old := range before {
			if call.done || call.inDoubt {
				after = append(after, call.apply(old))
			}
			if !call.done || call.inDoubt {
				after = append(after, old)
			}
		}
		possible[call.path] = slices.Compact(after)
	}
	return possible
}

// readFiles returns all the files below a folder, by their paths there.
func readFiles(folder string) map[string]content {
	GinkgoHelper()
	files, root := map[string]content{}, os.DirFS(folder)
	Expect(fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(root, path)
		files[path] = content{true, string(data)}
		return err
	})).To(Succeed())
	return files
}

// auditFiles returns each file that is missing, should not be there, or holds anything else than was written.
func auditFiles(calls []*journaledCall, files map[string]content) (breaches []string) {
	possible := possibleContents(calls)
	for _, path := range slices.Sorted(maps.Keys(possible)) {
		if !slices.Contains(possible[path], files[path]) {
			breaches = append(breaches,
				fmt.Sprintf("%s is %+v, and by the journal it is one of %+v", path, files[path], possible[path]))
		}
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		if possible[path] == nil {
			breaches = append(breaches, path+" is there, and no call wrote it")
		}
	}
	return breaches
}

var _ = DescribeTable("The audit of files", func(inDoubt bool, files map[string]content, breach string) {
	appendLine := func(line string) change {
		input := fmt.Appendf(nil, `{"command": "echo %s >>log; sleep 1"}`, line)
		return changeOf(protocol.ToolCall{Name: "Bash", Input: input})
	}
	calls := []*journaledCall{
		{change: appendLine("a"), done: true},
		{change: appendLine("b"), done: true, inDoubt: inDoubt},
		{change: appendLine("refused")},
	}
	if breach == "" {
		Expect(auditFiles(calls, files)).To(BeEmpty())
	} else {
		Expect(auditFiles(calls, files)).To(ConsistOf(ContainSubstring(breach)))
	}
},
	Entry("accepts what was written", false, map[string]content{"log": {true, "a\nb\n"}}, ""),
	Entry("accepts a loss that the model was told of", true, map[string]content{"log": {true, "a\n"}}, ""),
	Entry("finds a loss that it was not told of", false, map[string]content{"log": {true, "a\n"}}, "log is"),
	Entry("finds a missing file", true, nil, "log is"),
	Entry("finds a call that ran twice", true, map[string]content{"log": {true, "a\nb\nb\n"}}, "log is"),
	Entry("finds a refused call that ran", false, map[string]content{"log": {true, "a\nb\nrefused\n"}}, "log is"),
	Entry("finds a stray file", true, map[string]content{"log": {true, "a\n"}, "stray": {true, ""}}, "stray"),
)
