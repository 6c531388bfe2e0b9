package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/toolargs"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

// maxTools is the most that OpenAI takes.
const maxTools = 128

// offer returns the tools that a new conversation is told of.
func (a *agent) offer() (offered []provider.Tool) {
	for _, tool := range a.Tools {
		offered = append(offered, provider.Tool{Name: tool.Name, Description: tool.Description, Schema: tool.Schema})
	}
	if a.wantsSearch() {
		offered = append(offered, provider.SearchTool())
	}
	for _, tool := range requestTools {
		if a.mayAsk(tool.name) {
			offered = append(offered, tool.describe(a.Assignment.Agent))
		}
	}
	if a.goal.needsFinish() {
		offered = append(offered, a.goal.tool())
	}
	if len(offered) > 0 && len(offered) < maxTools && a.hasRoomForContext() {
		offered = append(offered, describeFail())
	}
	// Their size counts towards the estimate, so it must be the same when they are read back.
	for i := range offered {
		offered[i].Schema = marshal(offered[i].Schema)
	}
	return offered
}

func namesOf(offered []provider.Tool) (names []string) {
	for _, tool := range offered {
		names = append(names, tool.Name)
	}
	return names
}

// resolveTool returns the name of the tool that a model means, such as Bash for bash or functions.Bash.
func resolveTool(name string, offered []provider.Tool) string {
	names := namesOf(offered)
	meant := toolargs.Resolve(strings.TrimPrefix(strings.TrimPrefix(name, "functions."), "functions_"), names)
	if slices.Contains(names, meant) {
		return meant
	}
	return name
}

// runCall gives the next open call its result.
func (a *agent) runCall(ctx context.Context) error {
	call := a.state.nextCall()
	err := a.dispatch(ctx, call)
	// A refusal of the call's own request, such as one past a limit, is for the model to deal with.
	if refused, ok := errors.AsType[*callRefused](err); ok {
		a.refuse(call, "%s", refused.Message)
	} else if err != nil {
		return err
	}
	a.checkRepeats()
	return a.collectJobs(ctx)
}

// callRefused is a refusal by the gateway that fails one call, and not the task.
type callRefused struct{ *protocol.RefusedError }

// forModel makes a refusal by the gateway the result of the present call.
func forModel(err error) error {
	if refused, ok := errors.AsType[*protocol.RefusedError](err); ok {
		return &callRefused{refused}
	}
	return err
}

// dispatch runs a call, or refuses it with a result that tells the model why.
func (a *agent) dispatch(ctx context.Context, call protocol.ToolCall) error {
	s := &a.state
	local := slices.IndexFunc(a.Tools, func(tool tools.Tool) bool { return tool.Name == call.Name })
	asked := slices.IndexFunc(requestTools, func(tool requestTool) bool {
		return tool.name == call.Name && a.mayAsk(tool.name)
	})
	command, background := tools.InBackground(call)
	background = background && local >= 0
	started := s.Started == call.ID
	switch {
	case started && !background:
		a.interrupted(call)
		return nil
	case !slices.Contains(namesOf(s.Tools), call.Name):
		a.refuse(call, "There is no tool named %s. Use only the tools that you were given.", call.Name)
		return nil
	case !started && a.lossIsUntold() && (local >= 0 || call.Name == finishTool):
		a.refuse(call, refusedForLostFiles)
		return nil
	case call.Name == finishTool:
		a.finish(call)
		return nil
	case call.Name == failTool:
		a.giveUp(call)
		return nil
	case call.Name == protocol.ToolWebSearch:
		a.refuse(call, noSearch)
		return nil
	case local < 0 && asked < 0:
		a.refuse(call, "The tool %s is no longer available. Go on without it.", call.Name)
		return nil
	case slices.Contains(s.Malformed, call.ID):
		a.refuse(call, malformedArguments)
		return nil
	case !started && local >= 0 && a.passesOnMark(call, a.Tools[local]):
		a.refuse(call, "%s", markInCall)
		return nil
	}
	if !started && a.needsApproval(call) {
		approved, err := a.askApproval(ctx, call)
		if !approved {
			return err
		}
	}
	switch {
	case background:
		return a.startJob(ctx, call, command)
	case local >= 0:
		return a.runLocal(ctx, call, a.Tools[local])
	default:
		return a.runRequest(ctx, call, requestTools[asked])
	}
}

const malformedArguments = "The arguments were not a valid JSON object, so the call did not run. Send it again."

func (a *agent) runLocal(ctx context.Context, call protocol.ToolCall, tool tools.Tool) error {
	if a.Outputs != nil {
		if tool.ReadOnly && a.turnRoom() <= 0 {
			a.refuse(call, turnIsFull)
			return nil
		}
		a.Outputs.Room, a.Outputs.Sight = a.callRoom(), a.sight()
		if err := a.restoreOutputs(ctx, call); err != nil {
			return err
		}
	}
	// A turn that only reads is journaled at its end. After a crash before then, the gateway replays
	// the model's reply, and the reads are made again.
	if !tool.ReadOnly {
		a.start(call)
	}
	if a.mustFlush {
		if err := a.flush(ctx); err != nil {
			return err
		}
	}
	memory := cmp.Or(a.Memory, &tools.Memory{})
	memory.Knowledge, memory.Finding = a.state.Files, tools.Finding{}
	result := tool.Run(a.showingOutput(ctx), call.Input)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	a.answerWithFiles(ctx, call, result, note{Finding: memory.Finding})
	a.mustFlush = !tool.ReadOnly
	return nil
}

// start records that a call is about to change something. It may run once that is flushed.
func (a *agent) start(call protocol.ToolCall) {
	a.record(protocol.Entry{Kind: protocol.EntryToolStart, CallID: call.ID}, note{WritesIn: a.copyName()})
	a.mustFlush = true
}

func (a *agent) answer(call protocol.ToolCall, result tools.Result, n note) {
	a.recordResult(call, result, "", n)
}

// answerWithFiles is for a result that may have images, PDFs or long output.
func (a *agent) answerWithFiles(ctx context.Context, call protocol.ToolCall, result tools.Result, n note) {
	attachments := a.attach(ctx, &result)
	a.recordResult(call, result, "", n, attachments...)
}

func (a *agent) recordResult(
	call protocol.ToolCall, result tools.Result, reason string, n note, attachments ...protocol.Attachment,
) {
	if blank(result.Text) {
		result.Text = "(no output)"
	}
	if a.Memory != nil && !a.state.Files.Redacted {
		n.Finding.Redacted = n.Finding.Redacted || a.Memory.HidesSecret(result.Text)
	}
	a.record(protocol.Entry{Kind: protocol.EntryToolResult, CallID: call.ID, Text: result.Text,
		IsError: result.IsError, Reason: reason, Attachments: attachments}, n)
}

func (a *agent) refuse(call protocol.ToolCall, format string, args ...any) {
	a.answer(call, tools.Result{Text: strings.TrimSpace(fmt.Sprintf(format, args...)), IsError: true}, note{})
}

// requestKey names a call's request to the controller. It stays the same in a resume or a retry.
func (a *agent) requestKey(call protocol.ToolCall) string {
	return fmt.Sprintf("%d/%s", a.state.Turn, provider.PortableID(call.ID))
}

// ask puts a request to the controller.
func (a *agent) ask(ctx context.Context, request protocol.Request) (protocol.Reply, error) {
	if err := a.flush(ctx); err != nil {
		return protocol.Reply{}, err
	}
	if err := a.saveCopy(ctx); err != nil {
		return protocol.Reply{}, err
	}
	reply, err := a.Session.Ask(ctx, request)
	return reply, forModel(err)
}
