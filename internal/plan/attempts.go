package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

const (
	defaultTimeout = time.Hour
	// maxLosses is how many runners a task may lose in a row with no progress: five resumes.
	maxLosses = 5
	// statusOutput is how much of an output status holds.
	statusOutput = 2 << 10
)

// begin starts an attempt.
func (p *pass) begin(t *Task) {
	if !t.started() {
		t.Started = p.now
	}
	t.Attempt++
	t.RunID = fmt.Sprintf("%s-%d", t.UID, t.Attempt)
	t.RetryAt, t.Clock, t.Losses, t.Progress, t.Loss, t.Output, t.TimedOut = time.Time{}, Clock{}, 0, 0, "", "", false
	if p.w.Lone && t.ID == LoneID && t.Seen == nil {
		seen := map[types.UID]int32{}
		for _, blocker := range p.w.External {
			seen[blocker.UID] = blocker.Round
		}
		t.Seen = &seen
	}
}

// park takes the task from its runner.
func (p *pass) park(t *Task) {
	t.Lease = Lease{}
	t.Clock.run(false, p.now)
}

// leave ends the conversation's hold on its runner, on a person and on the tasks that it claimed.
func (p *pass) leave(t *Task) {
	p.park(t)
	t.Question, t.WaitUntil, t.Stuck, t.wait = nil, time.Time{}, time.Time{}, Standing{}
	if p.Root.Created > 0 {
		for _, claimed := range p.current {
			if claimed.ClaimedBy == t.ID && !claimed.ended() {
				claimed.unclaim()
			}
		}
	}
}

// end gives a round its last phase.
func (p *pass) end(t *Task, s Standing) {
	p.leave(t)
	s.Message = OneLine(s.Message, 1024)
	t.Standing, t.Ended, t.ready, t.Open = s, p.now, false, nil
	t.Passed = t.Created != nil && s.Phase == v1alpha1.Completed
}

// finish takes a result, which is final from here on.
func (p *pass) finish(t *Task, outcome, output string) {
	p.leave(t)
	t.Finished, t.Outcome, t.Output = true, outcome, protocol.Cut(output, statusOutput)
	p.Outputs = append(p.Outputs, Output{Task: t, Text: output})
	p.release(t)
}

// fail ends an attempt, and the round too unless it has retries left.
func (p *pass) fail(t *Task, f protocol.Fail) {
	cause := OneLine(f.Reason+": "+f.Message, 900)
	switch {
	case f.Final || t.Def.Retries == 0:
		t.Output = ""
		p.end(t, Standing{v1alpha1.Failed, f.Reason, f.Message})
	case t.Retries >= t.Def.Retries:
		p.end(t, Standing{v1alpha1.Failed, "RetryLimitExceeded", fmt.Sprintf("all %d attempts failed, the last with %s", t.Retries+1, cause)})
	default:
		if f.Transient {
			t.From = resumption(t)
		} else {
			t.From = nil
			p.dropChildren(t)
		}
		p.leave(t)
		wait := t.Def.RetryBackoff.Or(2 * time.Second)
		wait = max(wait, min(min(wait, time.Hour)<<min(t.Retries, 20), 10*time.Minute))
		t.Retries++
		t.RetryAt, t.Output = p.now.Add(wait), cause
		p.note(t, true, "Retrying", "attempt %d failed with %s; retry %d of %d starts in %s", t.Attempt, cause, t.Retries, t.Def.Retries, wait)
	}
}

// byRun returns the current round whose attempt under way is the run.
func (p *pass) byRun(run string) *Task {
	for _, t := range p.current {
		if t.RunID == run && !t.ended() && !t.Finished && t.RetryAt.IsZero() {
			return t
		}
	}
	return nil
}

// readEnds comes before all else, so that no edit, cancel or lost Pod can cost a finished result.
func (p *pass) readEnds() {
	for _, r := range p.w.Inbox {
		if r.Finish == nil && r.Fail == nil {
			continue
		}
		p.Replies[r.ID] = protocol.Reply{}
		switch t := p.byRun(r.Run); {
		case t == nil:
		case r.Fail != nil:
			f := *r.Fail
			f.Reason = cmp.Or(protocol.Cut(strings.Map(asciiLetter, f.Reason), 64), "Failed")
			p.fail(t, f)
		case len(t.Def.Outcomes) > 0 && !slices.Contains(t.Def.Outcomes, r.Finish.Outcome),
			len(t.Def.Outcomes) == 0 && r.Finish.Outcome != "":
			p.fail(t, protocol.Fail{Reason: "InvalidOutcome", Message: fmt.Sprintf(
				"the agent ended with the outcome %.80q, and the task's outcomes are %q", r.Finish.Outcome, t.Def.Outcomes)})
		default:
			p.finish(t, r.Finish.Outcome, r.Finish.Output)
		}
	}
	for p.completeFinished() {
	}
}

// completeFinished ends the tasks that have a result, once the tasks that they created have ended.
func (p *pass) completeFinished() (changed bool) {
	for _, t := range p.Tasks {
		if !t.Finished || t.ended() {
			continue
		}
		children := p.children(t)
		if slices.ContainsFunc(children, func(c *Task) bool { return !c.ended() && (!c.derived || c.Phase != v1alpha1.Skipped) }) {
			continue
		}
		changed = true
		if i := slices.IndexFunc(children, (*Task).undone); i >= 0 {
			c := children[i]
			p.end(t, Standing{v1alpha1.Failed, "CreatedTaskFailed", fmt.Sprintf("%s, which it created, is %s: %s", c.Name, c.Phase, explain(c.Standing))})
			continue
		}
		p.end(t, Standing{Phase: v1alpha1.Completed})
		if created := p.createdResults(t); len(created) > 0 {
			p.Outputs = append(p.Outputs, Output{Task: t, Created: created})
		}
	}
	return changed
}

// watchAttempts acts on lost runners, timeouts, people's answers, and what users set on AgentTasks.
func (p *pass) watchAttempts() {
	runners := map[types.UID]Runner{}
	for _, r := range p.w.Runners {
		runners[r.UID] = r
	}
	for _, t := range p.live() {
		if t.ended() {
			continue
		}
		if p.object(t).Cancel {
			p.end(t, Standing{v1alpha1.Cancelled, "Cancelled", "spec.cancel is set"})
			continue
		}
		if t.Def.Human && t.Question != nil && !p.suspended(t) {
			if answer := p.takeAnswer(t); answer != nil {
				p.finish(t, answer.Outcome, answer.Text)
				continue
			}
		}
		switch runner, exists := runners[t.Lease.PodUID]; {
		case p.suspended(t):
			p.park(t)
		case p.overdue(t):
			t.TimedOut = true
			p.fail(t, protocol.Fail{Reason: "Timeout", Message: fmt.Sprintf("it took longer than its timeout of %s", t.Def.Timeout.Or(defaultTimeout))})
		case !t.leased():
		case !exists:
			p.lose(t, "Deleted", "the Pod was deleted")
		case runner.Loss != "":
			p.lose(t, runner.Loss, runner.Cause)
		}
	}
}

// overdue reports whether a running clock has passed the timeout.
func (p *pass) overdue(t *Task) bool {
	if t.Clock.Since.IsZero() || t.Def.Human && t.Def.Timeout == "" {
		return false
	}
	return p.due(p.now.Add(t.Def.Timeout.Or(defaultTimeout) + p.w.Queued[t.RunID] - t.Clock.read(p.now)))
}

func (p *pass) lose(t *Task, reason, cause string) {
	if progress := p.w.Progress[t.RunID]; progress > t.Progress {
		t.Progress, t.Losses = progress, 0
	}
	t.Losses++
	t.Loss = fmt.Sprintf("runner %s was lost (%s: %s)", t.Lease.Pod, reason, cause)
	p.park(t)
	if t.Losses > maxLosses {
		p.fail(t, protocol.Fail{Reason: reason, Message: fmt.Sprintf("%d resumes in a row made no progress; then %s", maxLosses, t.Loss)})
	}
}

// interruption returns why a round is not to run: the scope has stopped, or its creator has.
func (p *pass) interruption(t *Task) Standing {
	if p.stopped(t) {
		return Standing{v1alpha1.Cancelled, p.stop.Reason, p.stop.Message}
	}
	for t.Created != nil {
		if t = p.current[t.Created.By]; t.ended() && t.Phase != v1alpha1.Completed {
			return Standing{v1alpha1.Cancelled, "CreatorEnded", fmt.Sprintf("%s, which created it, is %s", t.Name, t.Phase)}
		}
	}
	return Standing{}
}

// settle ends what cannot go on, and lets go on what had been interrupted.
func (p *pass) settle() (changed bool) {
	for _, t := range p.live() {
		if !t.started() || !t.Retired.IsZero() {
			continue
		}
		switch why := p.interruption(t); {
		case why.Phase != "" && !t.ended() && t.ClaimedBy != "":
			t.unclaim()
		case why.Phase != "" && !t.ended():
			p.end(t, why)
			t.Interrupted, changed = true, true
		case why.Phase == "" && t.Interrupted:
			p.renew(t.ID, resumption(t))
			changed = true
		}
	}
	if changed {
		return true
	}
	p.derive()
	return p.completeFinished()
}

func asciiLetter(r rune) rune {
	if r < unicode.MaxASCII && unicode.IsLetter(r) {
		return r
	}
	return -1
}

// OneLine makes text from a model or a program fit for a table cell.
func OneLine(text string, limit int) string {
	words := strings.FieldsFunc(protocol.Cut(text, 2*limit), func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	line := strings.Join(words, " ")
	if len(line) > limit {
		return protocol.Cut(line, limit-len("…")) + "…"
	}
	return line
}
