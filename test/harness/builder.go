package harness

import (
	"strings"

	"belay.dev/belay/test/scripted"
)

// Builder is the spec of an isolated workflow whose agent has a background job build a program, and then runs it.
// Its task check prints BuilderResult.
const Builder = `
workspace: {isolated: true}
agents:
- {name: builder, tools: [Bash]}
- {name: check, command: [cat, result, notes, build/log]}
tasks:
- {name: build, agent: builder, description: Build it.}
- {name: check, agent: check, blockedBy: [build]}`

// BuilderResult has what the built program printed, the task's version of a file that the job has changed too, and a
// file of the job's.
const BuilderResult = "built from source\nby the task\ncompiled"

// BuilderModel plays Builder's agent. It runs the program only once it is told which path of the job's was left out.
func BuilderModel() scripted.Script {
	bash := func(command string) scripted.Args { return scripted.Args{"command": command} }
	build := bash(`mkdir build; echo "echo built from $(cat input)" >build/run; chmod +x build/run
		echo compiled >build/log; echo by the job >notes`)
	build["run_in_background"] = true
	return func(r *scripted.Request) scripted.Reply {
		last := r.Last().Text
		switch {
		case r.Turn() == 0:
			return scripted.Use("Bash", bash(`echo source >input`)).And("Bash", build).And("Bash", bash(`echo by the task >notes`))
		case strings.Contains(last, `stay as you have them: "notes"`):
			return scripted.Use("Bash", bash(`build/run >result`))
		}
		return scripted.Say("Done.")
	}
}
