package loop

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
)

const (
	// noticeTail is how many bytes of a job's output a notification shows.
	noticeTail = 4 << 10
	jobWait    = 10 * time.Minute
)

// A job is a background command. Command is only its start, to know it by.
type job struct {
	ID      string `json:"id"`
	Command string `json:"command"`
	// Reminded is true once the model has been told that the job keeps the task from ending.
	Reminded bool `json:"reminded,omitempty"`
}

func jobID(n int) string { return fmt.Sprintf("bg_%04d", n) }

func isJobID(id string) bool { return strings.HasPrefix(id, "bg_") }

// startJob is safe to repeat within a run, since the id is the same until the result is journaled.
func (a *agent) startJob(ctx context.Context, call protocol.ToolCall, in tools.BashInput) error {
	switch {
	case a.state.Started != "":
	case a.Copy == nil:
		a.start(call)
	default:
		if err := a.startJobOnCopy(ctx, call); err != nil {
			return err
		}
	}
	if err := a.flush(ctx); err != nil {
		return err
	}
	id := jobID(a.state.JobCount + 1)
	request := protocol.StartJob{ID: id, Command: in.Command, Timeout: time.Duration(in.Timeout) * time.Millisecond}
	if a.Copy != nil {
		request.Files = a.state.Saved
	}
	if err := a.Session.StartJob(ctx, request); err != nil {
		return forModel(err)
	}
	a.answer(call, tools.Result{Text: "[Background task " + id + " started]"},
		note{JobStarted: &job{ID: id, Command: protocol.Cut(in.Command, leastText)}})
	return nil
}

func (a *agent) jobOutput(ctx context.Context, call protocol.ToolCall, in protocol.TaskOutput) error {
	wait := jobWait
	if in.Block != nil && !*in.Block {
		wait = 0
	} else if in.Timeout > 0 {
		wait = time.Duration(in.Timeout) * time.Millisecond
	}
	return a.reportJob(ctx, call, protocol.JobQuery{IDs: []string{in.TaskID}}, wait)
}

// reportJob answers a call with how one job stands, after waiting at most so long for its end.
func (a *agent) reportJob(
	ctx context.Context, call protocol.ToolCall, query protocol.JobQuery, wait time.Duration,
) error {
	n, _ := strconv.Atoi(strings.TrimPrefix(query.IDs[0], "bg_"))
	if n < 1 || n > a.state.JobCount || jobID(n) != query.IDs[0] {
		a.refuse(call, "There is no background task %.40q.", query.IDs[0])
		return nil
	}
	if err := a.flush(ctx); err != nil {
		return err
	}
	if wait > 0 {
		waiting, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		_, err := a.untilOneEnds(waiting, query.IDs)
		if err != nil && waiting.Err() == nil {
			return forModel(err)
		}
	}
	jobs, err := a.Session.Jobs(ctx, query)
	// A job that is stopped may need more of its grace period than one query waits.
	if err == nil && query.Stop && len(jobs) == 1 && !jobs[0].Ended {
		jobs, err = a.untilOneEnds(ctx, query.IDs)
	}
	if err != nil {
		return forModel(err)
	}
	if len(jobs) != 1 {
		return fmt.Errorf("the gateway reported %d jobs for %s", len(jobs), query.IDs[0])
	}
	text := "Background task " + jobs[0].ID + "\n" + a.describeJob(jobs[0], protocol.JobOutput)
	if jobs[0].Files != "" && slices.Contains(a.jobIDs(), jobs[0].ID) {
		text = "Its changes to files reach your workspace after this turn.\n" + text
	}
	result := tools.Result{Text: a.Outputs.Fit(escapeTags(text), min(a.callRoom(), tools.MaxText))}
	a.answerWithFiles(ctx, call, result, note{Finding: a.fromElsewhere(text)})
	return nil
}

// untilOneEnds is bounded by the jobs' own deadlines.
func (a *agent) untilOneEnds(ctx context.Context, ids []string) ([]protocol.Job, error) {
	for {
		jobs, err := a.Session.Jobs(ctx, protocol.JobQuery{IDs: ids, Wait: true})
		if err != nil || anyEnded(jobs) {
			return jobs, err
		}
	}
}

// collectJobs adds the notifications that are ready to the entries that end a turn. It adds none
// once those are flushed: the next call may then be under way, and a resume must repeat its request.
func (a *agent) collectJobs(ctx context.Context) error {
	if len(a.state.Jobs) == 0 || len(a.state.Open) > 0 || len(a.pending) == 0 {
		return nil
	}
	jobs, err := a.Session.Jobs(ctx, protocol.JobQuery{IDs: a.jobIDs()})
	if err != nil {
		return err
	}
	return a.notify(ctx, jobs)
}

func (a *agent) jobIDs() (ids []string) {
	for _, job := range a.state.Jobs {
		ids = append(ids, job.ID)
	}
	return ids
}

// notify writes each notification in the entry that also takes its job off the list.
func (a *agent) notify(ctx context.Context, jobs []protocol.Job) error {
	for _, job := range jobs {
		if !job.Ended {
			continue
		}
		files, err := a.applyJob(ctx, job)
		if err != nil {
			return err
		}
		text := frame(tagNotification, files+a.describeJob(job, noticeTail), "id", job.ID)
		a.interject(text, note{JobEnded: job.ID, Finding: a.fromElsewhere(text)})
	}
	return nil
}

func (a *agent) describeJob(job protocol.Job, tail int) string {
	job.Output = clip.Shown(job.Output)
	// The job's Pod could not find a Secret that had colours in it.
	if a.Memory != nil {
		job.Output = a.Memory.Secrets.Values().String(job.Output)
	}
	text := "status: " + job.Phase
	if job.ExitCode != nil {
		text += fmt.Sprintf("\nexit code: %d", *job.ExitCode)
	}
	if job.Message != "" {
		text += "\nmessage: " + protocol.Cut(job.Message, 1024)
	}
	skipped := max(len(job.Output)-tail, 0)
	dropped := job.Dropped + int64(skipped)
	switch {
	case tail == noticeTail && a.state.hasJustShown(job):
		return text + "\noutput: see the result above"
	case dropped > 0:
		return text + fmt.Sprintf("\noutput, with its first %d bytes left out:\n%s", dropped, job.Output[skipped:])
	case job.Output == "":
		return text + "\nno output"
	default:
		return text + "\noutput:\n" + job.Output
	}
}

// hasJustShown reports whether a result of this turn has the job's output, and that is long enough not to be repeated.
func (s *state) hasJustShown(job protocol.Job) bool {
	const worthSaving = 512
	end := escapeTags(job.Output[max(len(job.Output)-noticeTail, 0):])
	for _, message := range slices.Backward(s.Messages) {
		if len(end) < worthSaving || message.Role == provider.Assistant {
			break
		}
		if strings.Contains(message.Text, "Background task "+job.ID+"\n") && strings.Contains(message.Text, end) {
			return true
		}
	}
	return false
}
