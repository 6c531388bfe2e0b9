package loop

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"

	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

// markInCall answers a call that would put the mark where the model means a Secret's value.
const markInCall = "The call did not run. " + redact.Mark + " is shown in place of a Secret's value, and the " +
	"call would use that text and not the value. Change just the text around the value, as with Edit or sed, or " +
	"have a command take the value from the file or the variable that holds it. " +
	`If you mean the text itself, as in a search, escape its brackets: \[REDACTED\].`

// passesOnMark reports whether a call may write the mark of a Secret that was hidden from the model.
func (a *agent) passesOnMark(call protocol.ToolCall, tool tools.Tool) bool {
	return a.state.Files.Redacted && !tool.ReadOnly && !tools.RestoresSecrets(tool.Name) &&
		bytes.Contains(call.Input, []byte(redact.Mark))
}

// fromElsewhere returns the finding for text that another Pod has redacted, such as the output of a task
// or a job. A mark in it is taken for a Secret, unless the user has made marks a part of the work.
func (a *agent) fromElsewhere(text string) tools.Finding {
	return tools.Finding{Redacted: hasMark(text) && !slices.ContainsFunc(usersTexts(a.Assignment), hasMark)}
}

func hasMark(text string) bool { return strings.Contains(text, redact.Mark) }

// usersTexts returns the parts of an assignment that no model has written.
func usersTexts(a protocol.Assignment) []string {
	texts := append(slices.Collect(maps.Values(a.Inputs)), a.Agent.Instructions)
	// Only the tasks that agents create have numbers for names.
	if _, err := strconv.Atoi(a.Task); err != nil {
		texts = append(texts, a.Description)
	}
	return texts
}
