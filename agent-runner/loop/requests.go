package loop

import (
	"cmp"
	"context"
	"slices"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/toolargs"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

func (a *agent) mayAsk(name string) bool {
	if slices.Contains(a.Assignment.Agent.Tools, name) {
		return true
	}
	return name == "TaskOutput" && (handsOverCut(a.Assignment) || a.readsEarlierTasks())
}

// describe offers the choice of an agent only where there is one.
func (t requestTool) describe(agent protocol.Agent) provider.Tool {
	var parameters toolargs.Parameters
	for _, p := range t.parameters {
		if p.Name == "agent" {
			if len(agent.DelegatesTo) == 0 {
				continue
			}
			p.Enum, p.Description = agent.DelegatesTo, withMeanings(p.Description, agent.DelegatesTo, agent.Delegates)
		}
		parameters = append(parameters, p)
	}
	return provider.Tool{Name: t.name, Description: t.description, Schema: parameters.Schema()}
}

func (a *agent) runRequest(ctx context.Context, call protocol.ToolCall, tool requestTool) error {
	request, err := tool.request(call.Input)
	if a.state.Strict {
		err = cmp.Or(tool.parameters.CheckNames(call.Input), err)
	}
	switch {
	case err != nil:
		a.refuse(call, "%v.", err)
		return nil
	case request.TaskOutput != nil && a.state.Strict && a.turnRoom() <= 0:
		a.refuse(call, turnIsFull)
		return nil
	case request.TaskOutput != nil && isJobID(request.TaskOutput.TaskID):
		return a.jobOutput(ctx, call, *request.TaskOutput)
	case request.TaskStop != nil && isJobID(request.TaskStop.TaskID):
		return a.reportJob(ctx, call, protocol.JobQuery{IDs: []string{request.TaskStop.TaskID}, Stop: true}, 0)
	}
	if request.TaskOutput != nil && a.callRoom() < tools.MaxText {
		request.TaskOutput.Limit = a.callRoom()
	}
	if err := a.saveBeforeAsking(ctx); err != nil {
		return err
	}
	request.Key = a.requestKey(call)
	reply, err := a.ask(ctx, request)
	if err != nil {
		return err
	}
	result := tools.Result{Text: escapeTags(reply.Text), IsError: reply.IsError}
	n := note{Finding: a.fromElsewhere(reply.Text)}
	// What a person has said is never shortened, and TaskOutput has pages of its own.
	if request.AskUser != nil || request.TaskOutput != nil {
		a.answer(call, result, n)
	} else {
		a.answerWithin(ctx, call, result, n)
	}
	return nil
}
