package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/internal/protocol"
)

// A model may answer while its background commands run. The task then waits for them, and the model answers again.

const (
	// showWaitAfter is when status starts to say what the task waits for.
	showWaitAfter = 3 * time.Second
	// remindAfter is when the model is reminded of a command that may never end, such as a server.
	remindAfter = 30 * time.Second
)

const (
	reminderPrompt = "The task cannot end while these background commands run:\n%s\n" +
		"Stop with TaskStop each one that does not end by itself, such as a server. " +
		"To wait for one, call TaskOutput or reply again."
	answerAgainPrompt = "\nYour last reply has not been handed on. When you are done, give the task's whole result."
)

// awaitJobs returns once a job has ended, or the model is to be reminded of those that have not.
func (a *agent) awaitJobs(ctx context.Context) error {
	if err := a.flush(ctx); err != nil {
		return err
	}
	jobs, err := a.awaitUntil(ctx, a.after(showWaitAfter))
	if err != nil {
		return err
	}
	if anyEnded(jobs) {
		return a.notify(ctx, jobs)
	}
	if err := a.showWait(ctx, a.jobIDs()); err != nil {
		return err
	}
	var remind <-chan time.Time
	if slices.ContainsFunc(a.state.Jobs, func(j job) bool { return !j.Reminded }) {
		remind = a.after(remindAfter - showWaitAfter)
	}
	jobs, err = a.awaitUntil(ctx, remind)
	if err == nil {
		err = a.showWait(ctx, nil)
	}
	switch {
	case err != nil:
	case anyEnded(jobs):
		err = a.notify(ctx, jobs)
	default:
		a.remind()
	}
	return err
}

func (a *agent) after(wait time.Duration) <-chan time.Time {
	if a.After == nil {
		return time.After(wait)
	}
	return a.After(wait)
}

// awaitUntil waits for a job's end. It looks at the deadline after each of the gateway's polls.
func (a *agent) awaitUntil(ctx context.Context, deadline <-chan time.Time) ([]protocol.Job, error) {
	for {
		jobs, err := a.Session.Jobs(ctx, protocol.JobQuery{IDs: a.jobIDs(), Wait: true})
		if err != nil || anyEnded(jobs) {
			return jobs, err
		}
		select {
		case <-deadline:
			return jobs, nil
		default:
		}
	}
}

func anyEnded(jobs []protocol.Job) bool {
	return slices.ContainsFunc(jobs, func(job protocol.Job) bool { return job.Ended })
}

// showWait has status name the jobs, or none. The task does not fail for want of that.
func (a *agent) showWait(ctx context.Context, ids []string) error {
	// What is shown ends with the lease, so a resume must ask anew.
	key := fmt.Sprintf("waiting/%s/%d/%d", a.Session.Lease, a.seq, len(ids))
	_, err := a.Session.Ask(ctx, protocol.Request{Key: key, Waiting: &protocol.Waiting{Jobs: ids}})
	if _, refused := errors.AsType[*protocol.RefusedError](err); refused {
		return nil
	}
	return err
}

func (a *agent) remind() {
	var list []string
	for _, job := range a.state.Jobs {
		list = append(list, job.ID+": "+escapeTags(job.Command))
	}
	a.interject(fmt.Sprintf(reminderPrompt, strings.Join(list, "\n")), note{Reminded: true})
}

// interject says something about jobs. If that comes after what would have been the task's output, the reply is held.
func (a *agent) interject(text string, n note) {
	if a.state.answered() && !a.goal.needsFinish() {
		text, n.Held = text+answerAgainPrompt, true
	}
	a.say(text, n)
}

// A reply may be a mere remark on an earlier one if it is shorter than that, or than remarkSize.
const remarkSize = 200

var refersBack = regexp.MustCompile(
	`(?i)\b(above|earlier|previous(ly)?|stands?|unchanged|as before|already|nothing (\w+ )?to add|no changes?)\b`)

// withHeld returns the task's output. That is the last reply, unless it is only a remark on the one that was
// held, such as "My report above stands". Then it is both.
func (s *state) withHeld(last string) string {
	held := withoutReasoning(s.Held)
	muchShorter := len(held) >= remarkSize && len(held) > 2*len(last)
	isRemark := muchShorter || len(last) < max(remarkSize, len(held)) && refersBack.MatchString(last)
	if !isRemark || blank(held) || strings.Contains(last, held) || leaksCall(held, s.Tools) {
		return last
	}
	return held + "\n\n" + last
}

// hold keeps the longest of the replies that were held, since the others say little more than "still waiting".
func (s *state) hold() {
	s.Held = slices.MaxFunc([]string{s.Output, s.Held}, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
}
