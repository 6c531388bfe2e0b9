package loop

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/providererror"
)

// What is the same for all of an agent's tasks goes in the system prompt, which providers cache. What
// differs between tasks or days goes in the first message, after the material that tasks may share.

const (
	tagNotes = "repository_notes"
	// leastWindow is the smallest context window that has room for more than the task.
	leastWindow = 4096
)

// begin starts a conversation.
func (a *agent) begin() {
	offered, system, task := a.offer(), a.systemPrompt(), handover(a.Assignment)
	var redacted bool
	if a.hasRoomForContext() {
		setting := a.setting(offered)
		redacted = a.Memory != nil && a.Memory.HidesSecret(setting)
		system += "\n\n" + setting
		// Only the loop's own frames have their tags unescaped, so this is the description's.
		at := strings.LastIndex(task, "<"+tagDescription)
		task = task[:at] + a.circumstances(offered, time.Now()) + "\n\n" + task[at:]
	}
	start := note{Tools: offered, Since: time.Now(), Strict: true, Finding: tools.Finding{Redacted: redacted}}
	a.record(protocol.Entry{Kind: protocol.EntryStart, Text: system}, start)
	a.say(task, note{Finding: a.fromElsewhere(task), Heard: a.Assignment.RemarksUntil})
	a.reportSkills()
}

// reportSkills tells the user of the skills that cannot be used.
func (a *agent) reportSkills() {
	const mostReports = 10
	invalid := a.Skills.Invalid
	for i, cause := range invalid[:min(len(invalid), mostReports)] {
		text := providererror.OneLine(cause.Error())
		if i == mostReports-1 && len(invalid) > mostReports {
			text += fmt.Sprintf("; %d more are left out too", len(invalid)-mostReports)
		}
		a.record(protocol.Entry{Kind: protocol.EntryRecovery, Reason: protocol.ReasonSkillInvalid, Text: text}, note{})
	}
}

func (a *agent) hasRoomForContext() bool {
	window := a.policy.Window(a.state.Recovery)
	return window == 0 || window >= leastWindow
}

// setting tells the model where it is, what it has there, and what its limits are.
func (a *agent) setting(offered []provider.Tool) string {
	if len(offered) == 0 {
		return failInText
	}
	agent := a.Assignment.Agent
	facts := []string{fmt.Sprintf("You have at most %d turns, and may make several calls in each.", agent.MaxTurns)}
	var place tools.Place
	if a.Survey != nil {
		place = a.Survey(a.notesRoom())
	}
	if place.Dir != "" {
		facts = append(facts, "The workspace is "+place.Dir+".", a.aboutFiles())
	}
	if exclude := a.Assignment.Exclude; place.Dir != "" && len(exclude) > 0 {
		facts = append(facts, "Paths that match these patterns are not saved, and may be gone after an interruption: "+
			escapeTags(strings.Join(exclude, " "))+".")
	}
	if place.Repository {
		facts = append(facts, "A Git repository is checked out there.")
	}
	if slices.Contains(agent.Tools, "Bash") {
		facts = append(facts, "Commands run in a container with "+place.System+".",
			"You are not root, so you cannot install system packages.",
			fmt.Sprintf("At most %d commands run in the background at once.", agent.MaxJobs))
	}
	if place.Dir != "" && len(agent.Mounts) > 0 {
		facts = append(facts, "You may also read the files in "+strings.Join(agent.Mounts, ", ")+".")
	}
	setting := strings.Join(facts, " ") + a.skillList()
	if place.Notes == "" {
		return setting
	}
	setting += "\n\nThe workspace has these notes for agents. Follow them where the instructions above and the " +
		"task do not say otherwise. A folder in it may have its own.\n"
	setting += frame(tagNotes, place.Notes, "file", place.NotesFile)
	if place.NotesCut {
		setting += "\nThat is only the start of the file."
	}
	return setting
}

// skillList shortens the longest descriptions if they do not fit together.
func (a *agent) skillList() string {
	if len(a.Skills.Usable) == 0 {
		return ""
	}
	longest := a.notesRoom() / len(a.Skills.Usable)
	lines := []string{"Before you do work that one of these skills is for, load it with the Skill tool and follow it."}
	for _, skill := range a.Skills.Usable {
		lines = append(lines, "- "+skill.Name+": "+escapeTags(protocol.Cut(skill.Description, longest)))
	}
	return "\n\n" + strings.Join(lines, "\n")
}

// notesRoom is how many bytes are shown of the repository's notes, and of the skills' descriptions. Each
// takes an eighth of the window at most.
func (a *agent) notesRoom() int {
	window := a.policy.Window(a.state.Recovery)
	if window == 0 {
		return tools.MaxText
	}
	return min(tools.MaxText, window*bytesPerToken/8)
}

// circumstances tells the model what holds for this one task.
func (a *agent) circumstances(offered []provider.Tool, now time.Time) string {
	facts := []string{"The task began on " + now.UTC().Format("Monday, 2006-01-02") + " (UTC)."}
	if len(offered) > 0 && a.Assignment.Timeout > 0 {
		facts = append(facts, fmt.Sprintf("It is stopped after %s of work.", a.Assignment.Timeout))
	}
	if others := a.aboutOtherWriters(); others != "" {
		facts = append(facts, others)
	}
	if a.readsEarlierTasks() {
		facts = append(facts, "TaskOutput gives the results of the tasks further upstream, such as: "+
			escapeTags(strings.Join(a.Assignment.Earlier, ", "))+".")
	}
	return strings.Join(facts, " ")
}

// readsEarlierTasks leaves out an agent without tools, whose model may be unable to call any.
func (a *agent) readsEarlierTasks() bool {
	hasTools := len(a.Tools) > 0 || len(a.Assignment.Agent.Tools) > 0 || a.goal.needsFinish()
	return hasTools && a.hasRoomForContext() && len(a.Assignment.Earlier) > 0
}

// withMeanings adds to a description what each of the choices means, where that is known.
func withMeanings(description string, choices []string, meanings map[string]string) string {
	for _, choice := range choices {
		if meanings[choice] != "" {
			description += "\n" + choice + ": " + meanings[choice]
		}
	}
	return description
}
