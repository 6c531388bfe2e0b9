package plan

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// This file puts a round's state into words for people. Nothing is decided on those words.

const suspendedMessage = "spec.suspend is set"

// statusOf returns a round's phase, with the reason and the message that go with its end or its outlook.
func (p *pass) statusOf(round *Round) statelog.Status {
	if round.hasEnded() {
		return round.EndStatus()
	}
	why := p.explainWait(round)
	if round.skip.kind != notSkipped {
		why = p.explainSkip(round.skip)
	}
	return statelog.Status{Phase: round.phaseAhead(), Reason: why.Reason, Message: why.Message}
}

func (p *pass) explainWait(round *Round) Problem {
	wait := round.wait
	if wait.problem.Exists() {
		return Problem{wait.problem.Reason, OneLine(wait.problem.Message, causeLength)}
	}
	switch wait.kind {
	case forBlockers:
		return Problem{v1alpha1.ReasonBlocked, "waiting for its blockers"}
	case forMissingBlocker:
		message := fmt.Sprintf("waiting for AgentTask %q, which does not exist yet", wait.name)
		return Problem{v1alpha1.ReasonBlockerMissing, message}
	case forOtherWorkflow:
		message := fmt.Sprintf("waiting for workflow %q to end, since it may still rework the blocker", wait.name)
		return Problem{v1alpha1.ReasonWaitingForWorkflow, message}
	case forRow:
		return Problem{v1alpha1.ReasonOnDemand, "runs only if a transition leads to it"}
	case forWork:
		return Problem{v1alpha1.ReasonFinally, "runs once all other tasks have stopped"}
	case forList, forFanOut:
		return Problem{v1alpha1.ReasonWaitingForList, "waiting for the list to be read"}
	case forItems:
		return Problem{v1alpha1.ReasonWaitingForItems, explainItems(round.items)}
	case forTurn:
		return Problem{v1alpha1.ReasonWaitingForSlot, "waiting for earlier items, as parallelism asks"}
	case forResume:
		return Problem{v1alpha1.ReasonSuspended, suspendedMessage}
	case forAnswer:
		return p.explainAnswerWait(round)
	case forBudget:
		return p.explainBudget(wait)
	case forValidSpec:
		return Problem{v1alpha1.ReasonInvalidSpec, "the spec is invalid"}
	case forClaimer:
		return Problem{v1alpha1.ReasonClaimed, "done by the agent of " + wait.name}
	case forCreatedTasks:
		return Problem{v1alpha1.ReasonWaitingForTasks, "waiting for the tasks that it created"}
	case forMerge:
		return Problem{v1alpha1.ReasonMerging, "it has finished, and its files are being merged"}
	case forOutput:
		return Problem{v1alpha1.ReasonWaitingForOutput, "waiting for the output of " + wait.name}
	case forCreator:
		return Problem{v1alpha1.ReasonPlanning, "held back while its creator plans"}
	case forRetry:
		retry := round.Attempt.Retry
		message := fmt.Sprintf("retry %d of %d starts at %s, after %s",
			retry.Count, round.Def.Retries, retry.At.Format(time.TimeOnly+" MST"), retry.After)
		return Problem{v1alpha1.ReasonRetrying, message}
	case forSlot:
		message := fmt.Sprintf("waiting for one of the %d slots that parallelism allows", p.parallelism())
		return Problem{v1alpha1.ReasonWaitingForSlot, message}
	case forObject:
		return Problem{v1alpha1.ReasonCreatingTask, "waiting for its AgentTask to be created"}
	case forRunner:
		return Problem{v1alpha1.ReasonWaitingForRunner, "waiting for a runner Pod"}
	}
	return explainJobWait(round)
}

func explainItems(count tally) string {
	message := fmt.Sprintf("%d of %d items have completed", count.completed, count.all)
	if count.failed > 0 {
		message += fmt.Sprintf(", and %d failed", count.failed)
	}
	return message
}

func (p *pass) explainQuestion(round *Round) string {
	const longest = 200
	message := OneLine(round.Questions.Open.Text, longest)
	answer := p.object(round).Answer
	if answer == nil || round.Questions.Used && sameAnswer(answer, round.Questions.Seen) {
		return message
	}
	if objection := cmp.Or(objectionTo(answer, round.Questions), p.objectionOfApprovers(round)); objection != "" {
		message += " (" + objection + ")"
	}
	return message
}

func (p *pass) explainSkip(why skip) Problem {
	switch why.kind {
	case barred:
		return explainBar(why)
	case barredByExternal:
		return Problem{v1alpha1.ReasonBlockerFailed, p.world.External[why.external].explain(why.external)}
	case notNeeded:
		return Problem{v1alpha1.ReasonNotNeeded, "no transition led to it"}
	case blockersSkipped:
		return Problem{v1alpha1.ReasonBlockersSkipped, "all of its blockers were skipped"}
	case listSkipped:
		return Problem{v1alpha1.ReasonBlockersSkipped, fmt.Sprintf("task %q, which gives its list, was skipped", why.by.ID)}
	case tooManyFailures:
		return Problem{v1alpha1.ReasonTooManyFailures, "more items have failed than maxFailures allows"}
	case scopeHalted:
		status := haltStatus(p.Scope.Halt)
		return Problem{status.Reason, status.Message}
	case scopeStopped:
		status := stopStatus(why.by)
		return Problem{status.Reason, status.Message}
	case creatorEnded:
		message := fmt.Sprintf("%s, which created it, is %s", why.by.Name, why.by.phaseAhead())
		return Problem{v1alpha1.ReasonCreatorEnded, message}
	}
	return Problem{}
}

func explainBar(why skip) Problem {
	by := why.by
	reason := v1alpha1.ReasonBranchNotTaken
	if why.forFailure() {
		reason = v1alpha1.ReasonBlockerFailed
	}
	if by.Event() == "" {
		return Problem{reason, fmt.Sprintf("task %q was %s", by.ID, strings.ToLower(string(by.phaseAhead())))}
	}
	return Problem{reason, fmt.Sprintf("task %q ended with %q", by.ID, by.Event())}
}

// forFailure reports whether the skipped round was needed, and so counts as stalled.
func (s skip) forFailure() bool {
	return s.kind == barredByExternal || s.kind == barred && s.by.Route.Fired == nil
}

// explain returns a status as one text.
func explain(status statelog.Status) string {
	switch {
	case status.Message == "":
		return "is now " + strings.ToLower(string(status.Phase))
	case status.Reason == string(status.Phase):
		return status.Message
	}
	return status.Reason + ": " + status.Message
}

// OneLine makes text from a model or a program fit for a table cell.
func OneLine(text string, limit int) string {
	isBreak := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	words := strings.FieldsFunc(protocol.Cut(text, 2*limit), isBreak)
	line := strings.Join(words, " ")
	if len(line) > limit {
		return protocol.Cut(line, limit-len("…")) + "…"
	}
	return line
}
