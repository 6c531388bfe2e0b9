package loop

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/recovery"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/providererror"
)

const (
	// hardKeep is how many messages are kept after the provider has refused the conversation.
	hardKeep = 6
	// summaryTokens caps a summary.
	summaryTokens = 4000
	// leastText is the fewest bytes that a text is shortened to.
	leastText = 200
)

// A compaction replaces the first Drop messages with Summary, and shortens the replies and results
// in the rest to Clip bytes, if that is set.
type compaction struct {
	Summary string `json:"summary,omitempty"`
	Drop    int    `json:"drop,omitempty"`
	Clip    int    `json:"clip,omitempty"`
}

func (c compaction) kept(messages []provider.Message) []provider.Message {
	kept := provider.Unbound(messages[min(c.Drop, len(messages)):])
	for i, message := range kept {
		if c.Clip > 0 && message.Role != provider.User {
			kept[i].Text = shorten(message.Text, c.Clip)
		}
	}
	return kept
}

// planCompaction keeps about a quarter of the messages, and of the window if that is known. It cuts
// only in front of a reply, so no call loses its result. User messages that the model has not
// answered are always kept whole. freed is in bytes.
func planCompaction(messages []provider.Message, window int, hard bool) (plan compaction, freed int) {
	total := size(messages)
	// Of web searches, only the words are kept.
	messages = provider.Unbound(messages)
	budget := total / 4
	if window > 0 {
		budget = min(budget, window*bytesPerToken/4)
	}
	unseen := len(messages)
	for unseen > 0 && messages[unseen-1].Role == provider.User {
		unseen--
	}
	plan.Drop = firstKept(messages[:unseen], budget, hard)
	lastTurn := messages[plan.Drop:unseen]
	budget = max(budget, 4*leastText)
	if size(lastTurn) > budget {
		// The last turn alone is too long. Its texts can be shortened, but not its calls' arguments.
		texts := make([]int, len(lastTurn))
		room := budget - size(lastTurn)
		for i, message := range lastTurn {
			texts[i] = len(message.Text)
			room += texts[i]
		}
		plan.Clip = fairShare(texts, room)
		if room < 0 {
			plan = compaction{Drop: unseen}
		}
	}
	freed = total - size(plan.kept(messages))
	if freed <= 0 {
		return compaction{Drop: unseen}, total - size(messages[unseen:])
	}
	return plan, freed
}

// firstKept returns the earliest reply from which on the messages fit in budget. The last reply is kept
// even if it does not fit.
func firstKept(messages []provider.Message, budget int, hard bool) int {
	first, keptSize := len(messages), 0
	for i, message := range slices.Backward(messages) {
		keptSize += message.Size()
		if message.Role != provider.Assistant {
			continue
		}
		tooMuch := keptSize > budget || hard && len(messages)-i > hardKeep
		if tooMuch && first < len(messages) {
			break
		}
		first = i
	}
	return first
}

// fairShare returns the length to shorten the longest texts to, so that all fit in room.
func fairShare(lengths []int, room int) int {
	slices.Sort(lengths)
	for i, length := range lengths {
		share := room / (len(lengths) - i)
		if length > share {
			return max(share, leastText)
		}
		room -= length
	}
	return max(slices.Max(lengths), leastText)
}

// shorten keeps about limit bytes from the two ends of a text.
func shorten(text string, limit int) string {
	const remark = 32
	if len(text) <= limit+remark {
		return text
	}
	kept := clip.Buffer{Head: limit / 2, Tail: limit / 2}
	_, _ = kept.Write([]byte(text))
	return kept.String()
}

// nearsWindow reports whether to compact before the provider asks for it. It does not while the cap
// is being settled, nor for so little that the next turn would compact again.
func (a *agent) nearsWindow() bool {
	rs := a.state.Recovery
	window := a.policy.Window(rs)
	if window == 0 || rs.Compactions > 0 || rs.Room > 0 || rs.Accepted > 0 || a.state.estimate() <= window*4/5 {
		return false
	}
	_, freed := planCompaction(a.state.Messages, window, false)
	return freed/bytesPerToken >= window/10
}

// compact asks for a summary and journals the compaction, or else a recovery step of that call.
func (a *agent) compact(ctx context.Context, rs recovery.State) error {
	s := &a.state
	plan, _ := planCompaction(s.Messages, a.policy.Window(rs), rs.Overflowed)
	if plan.Drop == 0 {
		// The compaction belongs to the next turn, and the files to the last.
		if err := a.checkpoint(ctx); err != nil {
			return err
		}
		plan.Summary = s.Summary
		a.recordCompaction(rs, plan, "the last turn's results were shortened")
		return nil
	}
	dropped := s.Messages[:plan.Drop]
	request := a.summaryRequest(rs, dropped)
	reply, fault, err := a.send(ctx, request, nil)
	if err != nil {
		return err
	}
	summary := reply.Text
	how := fmt.Sprintf("%d messages became a summary", plan.Drop)
	if fault == nil && blank(summary) {
		fault = &providererror.Fault{Class: providererror.Empty}
	}
	// A summary that was cut off is still better than none.
	if fault != nil && (fault.Class != providererror.Truncated || blank(summary)) {
		step := a.decide(rs, request, *fault)
		if step.Action != recovery.Trim {
			a.recover(step, provider.Reply{})
			return nil
		}
		rs = step.State
		excerptSize := min(request.MaxTokens*bytesPerToken, len(s.Summary)+size(dropped)/4)
		summary = transcript(s.Summary, dropped, excerptSize)
		how = fmt.Sprintf("%d messages became an excerpt, since %s", plan.Drop, step.Message)
	}
	plan.Summary = summaryMessage(summary, s.Jobs) + s.loadedSkills() + a.saidBefore(s.Messages[plan.Drop:])
	a.recordCompaction(rs, plan, how)
	return nil
}

// summaryRequest asks for a summary of the dropped messages, shortened so that the request fits.
func (a *agent) summaryRequest(rs recovery.State, dropped []provider.Message) provider.Request {
	s := &a.state
	tokens := min(a.policy.Cap(rs, 0), summaryTokens)
	// budget is the size of the request's text, in bytes.
	budget := len(s.Task) + len(s.Summary) + size(dropped)
	if rs.Overflowed {
		budget = min(budget, max((len(s.Task)+size(s.Messages))/2, 4096))
	}
	window := a.policy.Window(rs)
	if window > 0 {
		tokens = min(tokens, max(window/8, providererror.LeastCap))
		budget = min(budget, window*bytesPerToken*2/3)
	}
	budget >>= rs.Shrinks

	task := shorten(s.Task, max(budget/4, budget-len(s.Summary)-size(dropped)))
	conversation := task + "\n\n" + transcript(s.Summary, dropped, budget-len(task))
	text := frame(tagTranscript, conversation) + "\n\n" + summaryPrompt
	request := a.request(rs, "-summary", tokens)
	request.System = summarySystem
	request.Messages = []provider.Message{{Role: provider.User, Text: text}}
	return request
}

func (a *agent) recordCompaction(rs recovery.State, plan compaction, how string) {
	message := fmt.Sprintf("compacted a conversation of about %d tokens: %s", a.state.estimate(), how)
	step := recovery.Step{State: rs.Compacted(), Reason: protocol.ReasonContextCompacted, Message: message}
	a.recordStep(step, note{Compaction: &plan})
	a.snapshot()
}

// transcript renders an earlier summary and the messages after it in about budget bytes. As plain
// text it is a valid request wherever it is cut, and needs no tools or reasoning.
func transcript(summary string, messages []provider.Message, budget int) string {
	var pieces []string
	var lengths []int
	add := func(who, text string) {
		if !blank(text) {
			pieces = append(pieces, who+": "+text+"\n")
			lengths = append(lengths, len(who)+len(text))
		}
	}
	for _, message := range messages {
		add(string(message.Role), message.InWords().Text)
		for _, call := range message.Calls {
			add("call of "+call.Name, string(call.Input))
		}
	}
	summary = shorten(summary, max(budget/2, budget-size(messages)))
	if len(pieces) == 0 {
		return summary
	}
	room := max(budget-len(summary), leastText)
	share := fairShare(lengths, room)
	for i, piece := range pieces {
		pieces[i] = shorten(piece, share)
	}
	return strings.TrimSpace(summary + "\n" + shorten(strings.Join(pieces, ""), room))
}
