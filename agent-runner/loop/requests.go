package loop

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

// A requestTool is a tool that the controller carries out.
type requestTool struct {
	name, description string
	parameters        []parameter
	request           func(input json.RawMessage) (protocol.Request, error)
}

func asks[T any](name, description string, request func(*T) protocol.Request, parameters ...parameter) requestTool {
	return requestTool{name, description, parameters, func(input json.RawMessage) (protocol.Request, error) {
		var in T
		err := decode(parameters, input, &in)
		return request(&in), err
	}}
}

var requestTools = []requestTool{
	asks("AskUser", "Asks a person a question and waits for the answer, which may take long. Ask only what you cannot find out or decide yourself.",
		func(in *protocol.AskUser) protocol.Request { return protocol.Request{AskUser: in} },
		required("question", "The question, with all that the person needs to answer it.")),
	asks("TaskCreate", "Adds a pending task and returns its id. Create the tasks first, then order them with TaskUpdate. "+
		"You may claim a task and do it yourself. Those that you leave unclaimed go to other agents once you finish or wait in TaskOutput.",
		func(in *protocol.TaskCreate) protocol.Request {
			in.Description = cmp.Or(in.Description, in.Subject)
			return protocol.Request{TaskCreate: in}
		},
		required("subject", `A short title in the imperative, such as "Run the tests".`),
		optional("description", typeText, "All that is needed to do the task. Another agent does not see this conversation."),
		optional("activeForm", typeText, `Shown while the task runs, such as "Running the tests".`),
		optional("agent", typeText, "The agent that is to do the task. Defaults to one like you.")),
	asks("TaskList", "Lists the workflow's tasks, each with its id, subject, status, owner and open blockers.",
		func(in *protocol.TaskList) protocol.Request { return protocol.Request{TaskList: in} }),
	asks("TaskGet", "Returns one task in full, with the tasks that it blocks and is blocked by.",
		func(in *protocol.TaskGet) protocol.Request { return protocol.Request{TaskGet: in} },
		required("taskId", "The task's id.")),
	asks("TaskUpdate", "Changes a task that an agent created: claims, completes, releases or deletes it, or adds dependencies. "+
		"A claim is refused while a blocker is open or another agent has the task. Give only what is to change.",
		func(in *protocol.TaskUpdate) protocol.Request { return protocol.Request{TaskUpdate: in} },
		required("taskId", "The task's id."),
		optional("owner", typeText, `"self" claims the task, and "" releases it.`),
		optional("status", typeText, "The new status.", "pending", "in_progress", "completed", "deleted"),
		optional("addBlockedBy", typeList, "The ids of tasks that must complete before this one."),
		optional("addBlocks", typeList, "The ids of tasks that must wait for this one."),
		optional("subject", typeText, "A new title."),
		optional("description", typeText, "A new description."),
		optional("activeForm", typeText, "What to show while the task runs."),
		optional("output", typeText, "The result of a task that you complete.")),
	asks("TaskOutput", "Returns the status and output of a task or of a background command, by default after waiting for it to end.",
		func(in *protocol.TaskOutput) protocol.Request { return protocol.Request{TaskOutput: in} },
		required("task_id", "The id of the task or background command."),
		optional("block", typeBoolean, "false returns at once with the output so far. Defaults to true."),
		optional("timeout", typeInteger, "The most milliseconds to wait. Defaults to 10 minutes for a background command, and to no limit for a task."),
		optional("offset", typeInteger, "The byte of a task's output to read from.")),
	asks("TaskStop", "Kills a background command, or cancels a task that an agent created.",
		func(in *protocol.TaskStop) protocol.Request { return protocol.Request{TaskStop: in} },
		required("task_id", "The id of the task or background command.")),
}

func (a *agent) mayAsk(name string) bool {
	return slices.Contains(a.Assignment.Agent.Tools, name) || name == "TaskOutput" && handsOverCut(a.Assignment)
}

// describe offers the choice of an agent only where there is one.
func (t requestTool) describe(agent protocol.Agent) provider.Tool {
	var parameters []parameter
	for _, p := range t.parameters {
		if p.name == "agent" {
			if p.Enum = agent.DelegatesTo; len(p.Enum) == 0 {
				continue
			}
		}
		parameters = append(parameters, p)
	}
	return provider.Tool{Name: t.name, Description: t.description, Schema: schemaOf(parameters)}
}

func (a *agent) runRequest(ctx context.Context, call protocol.ToolCall, tool requestTool) error {
	request, err := tool.request(call.Input)
	switch {
	case err != nil:
		a.refuse(call, "%v.", err)
		return nil
	case request.TaskOutput != nil && isJobID(request.TaskOutput.TaskID):
		return a.jobOutput(ctx, call, *request.TaskOutput)
	case request.TaskStop != nil && isJobID(request.TaskStop.TaskID):
		return a.reportJob(ctx, call, protocol.JobQuery{IDs: []string{request.TaskStop.TaskID}, Stop: true}, 0)
	}
	request.Key = a.requestKey(call)
	reply, err := a.ask(ctx, request)
	if err == nil {
		a.answer(call, tools.Result{Text: defuse(reply.Text), IsError: reply.IsError}, note{})
	}
	return err
}
