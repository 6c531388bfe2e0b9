package loop

import (
	"cmp"
	"encoding/json"

	"belay.dev/belay/agent-runner/toolargs"
	"belay.dev/belay/internal/protocol"
)

// A requestTool is a tool that the controller carries out.
type requestTool struct {
	name, description string
	parameters        toolargs.Parameters
	request           func(input json.RawMessage) (protocol.Request, error)
}

// newRequestTool returns a tool whose arguments are decoded into a T, which wrap puts in a request.
func newRequestTool[T any](
	name, description string, wrap func(*T) protocol.Request, parameters ...toolargs.Parameter,
) requestTool {
	request := func(input json.RawMessage) (protocol.Request, error) {
		in, err := toolargs.Decode[T](parameters, input)
		return wrap(&in), err
	}
	return requestTool{name: name, description: description, parameters: parameters, request: request}
}

// taskReference gives the model one spelling for all tools. Stored requests have taskId for some.
type taskReference struct {
	ID string `json:"task_id"`
}

type taskUpdate struct {
	taskReference
	protocol.TaskUpdate
}

var requestTools = []requestTool{
	newRequestTool("AskUser",
		"Asks a person a question and waits for the answer, which may take long. "+
			"Ask only what you cannot find out or decide yourself.",
		func(in *protocol.AskUser) protocol.Request { return protocol.Request{AskUser: in} },
		toolargs.Required("question", "The question, with all that the person needs to answer it.")),

	newRequestTool("TaskCreate",
		"Adds a pending task and returns its id. Create the tasks first, then order them with TaskUpdate. "+
			"You may claim a task and do it yourself. "+
			"Those that you leave unclaimed go to other agents once you finish or wait in TaskOutput. "+
			"By default that is a new agent with your instructions and tools, but not this conversation. "+
			"Your own task ends only after them, and fails if one of them fails and you have not deleted it.",
		func(in *protocol.TaskCreate) protocol.Request {
			in.Description = cmp.Or(in.Description, in.Subject)
			return protocol.Request{TaskCreate: in}
		},
		toolargs.Required("subject", `A short title in the imperative, such as "Run the tests".`),
		toolargs.Optional("description", toolargs.Text,
			"All that is needed to do the task. Another agent does not see this conversation."),
		toolargs.Optional("activeForm", toolargs.Text, `Shown while the task runs, such as "Running the tests".`),
		toolargs.Optional("agent", toolargs.Text, "The agent that is to do the task. Leave it out for a copy of you.")),

	newRequestTool("TaskList",
		"Lists the workflow's tasks, each with its id, subject, status, owner and open blockers.",
		func(in *protocol.TaskList) protocol.Request { return protocol.Request{TaskList: in} }),

	newRequestTool("TaskGet",
		"Returns one task in full, with the tasks that it blocks and is blocked by.",
		func(in *taskReference) protocol.Request {
			return protocol.Request{TaskGet: &protocol.TaskGet{TaskID: in.ID}}
		},
		toolargs.Required("task_id", "The task's id.")),

	newRequestTool("TaskUpdate",
		"Changes a task that an agent created: claims, completes, releases or deletes it, or adds dependencies. "+
			"A claim is refused while a blocker is open or another agent has the task. Give only what is to change.",
		func(in *taskUpdate) protocol.Request {
			in.TaskID = in.ID
			return protocol.Request{TaskUpdate: &in.TaskUpdate}
		},
		toolargs.Required("task_id", "The task's id."),
		toolargs.Optional("owner", toolargs.Text, `"self" claims the task, and "" releases it.`),
		toolargs.Optional("status", toolargs.Text, "The new status.", "pending", "in_progress", "completed", "deleted"),
		toolargs.Optional("addBlockedBy", toolargs.List, "The ids of tasks that must complete before this one."),
		toolargs.Optional("addBlocks", toolargs.List, "The ids of tasks that must wait for this one."),
		toolargs.Optional("subject", toolargs.Text, "A new title."),
		toolargs.Optional("description", toolargs.Text, "A new description."),
		toolargs.Optional("activeForm", toolargs.Text, "What to show while the task runs."),
		toolargs.Optional("output", toolargs.Text, "The result of a task that you complete.")),

	newRequestTool("TaskOutput",
		"Returns the status and output of a task or of a background command, by default after waiting for it to end.",
		func(in *protocol.TaskOutput) protocol.Request { return protocol.Request{TaskOutput: in} },
		toolargs.Required("task_id", "The id of the task or background command."),
		toolargs.Optional("block", toolargs.Boolean, "false returns at once with the output so far. Defaults to true."),
		toolargs.Optional("timeout", toolargs.Integer, "The most milliseconds to wait. "+
			"Defaults to 10 minutes for a background command, and to no limit for a task."),
		toolargs.Optional("offset", toolargs.Integer, "The byte of a task's output to read from.")),

	newRequestTool("TaskStop",
		"Kills a background command, or cancels a task that an agent created.",
		func(in *protocol.TaskStop) protocol.Request { return protocol.Request{TaskStop: in} },
		toolargs.Required("task_id", "The id of the task or background command.")),
}
