package loop

import (
	"fmt"
	"slices"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/internal/protocol"
)

// The provider carries out WebSearch within a model call, so the loop runs nothing for it. Anthropic may pause a
// reply that searches for long. That reply is a turn like any other, and the next request ends with it.

// noSearch answers a call of WebSearch, which only a fallback on an API without one makes.
const noSearch = "The present model cannot search the web. Go on without it, or fail the task if it needs a search."

func (a *agent) wantsSearch() bool {
	return slices.Contains(a.Assignment.Agent.Tools, protocol.ToolWebSearch)
}

// checkSearch fails a task that was meant to search and could not, before anything is paid for.
func (a *agent) checkSearch() *protocol.Fail {
	model := a.policy.Models[0]
	if !a.wantsSearch() || provider.CanSearch(model.API) {
		return nil
	}
	message := fmt.Sprintf("the agent has the tool WebSearch, but model %q speaks %s, which has no web search; "+
		"use a model on the Anthropic or OpenAIResponses API, or take the tool out", model.Name, model.API)
	return &protocol.Fail{Reason: protocol.ReasonInvalidRequest, Message: message, Final: true}
}

// endPause is for a paused reply that can no longer be sent back as it came. A request may end with no other reply.
func (s *state) endPause() {
	if s.Paused {
		s.Messages = append(s.Messages, provider.Message{Role: provider.User, Text: continuePrompt})
		s.Paused = false
	}
}

// tokensAfter returns the provider's count of the conversation with a reply, or zero. A reply with searches is
// billed for reading the conversation once for each, which would pass for a full window.
func (s *state) tokensAfter(reply provider.Reply) int {
	if reply.InputTokens == 0 {
		return 0
	}
	billed := reply.InputTokens + reply.OutputTokens
	if reply.Searched == "" {
		return billed
	}
	message := provider.Message{Text: reply.Text, Calls: reply.Calls, Native: reply.Native, Searched: reply.Searched}
	return min(billed, s.estimate()+message.Size()/bytesPerToken)
}
