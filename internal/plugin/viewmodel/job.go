package viewmodel

import (
	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// jobLog is how far the transcript of a BackgroundJob has come. A job that is stopped ends before its last output is
// known, so its end is held back until then.
type jobLog struct {
	end                *Line
	hasRun, hasPrinted bool
}

func (j *jobLog) ended() bool { return j.end != nil && (j.hasPrinted || !j.hasRun) }

// jobRecord adds the lines of one of a job's records.
func (t *Transcript) jobRecord(r protocol.Record) error {
	if t.job.ended() {
		return nil
	}
	switch r.Kind {
	case protocol.RecordOutput:
		output, err := Decode[protocol.Output](r)
		if err != nil {
			return err
		}
		t.job.hasPrinted = true
		if output.Text != "" {
			t.add(r, Line{Kind: LineJob, Title: r.Task, Text: output.Text})
		}
	case protocol.RecordJob:
		change, err := Decode[protocol.JobChange](r)
		if err != nil {
			return err
		}
		if change.Command != "" {
			t.add(r, Line{Kind: LineCall, Title: "Bash", Text: change.Command})
		}
		phase := v1alpha1.Phase(change.Phase)
		t.job.hasRun = t.job.hasRun || phase == v1alpha1.Running
		if phase.Ended() {
			why := Explain(statelog.Status{Phase: phase, Reason: change.Reason, Message: change.Message})
			t.job.end = &Line{Kind: LineEnd, Title: change.Phase, Text: why, IsError: phase == v1alpha1.Failed}
		}
	}
	if t.job.ended() {
		t.add(r, *t.job.end)
	}
	return nil
}
