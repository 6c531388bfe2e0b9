package journal

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/jobplan"
	"belay.dev/belay/internal/protocol"
)

const (
	// topicJobs is for the controller, and topicJobEnd, with a run, for the agent that waits.
	topicJobs   = "jobs"
	topicJobEnd = "jobEnd/"
)

// ErrTooManyJobs refuses a job past its run's cap.
var ErrTooManyJobs = errors.New("too many background jobs")

// JobKey names a job: by its agent's run and id, or by its own UID if it was applied by itself.
type JobKey struct{ Run, ID string }

// Job is a BackgroundJob's state. It outlives the object, so that a job is never run twice.
type Job struct {
	JobKey
	Scope string
	// Object has no UID until the controller has seen it. Only that very object is then run.
	Object Object
	// Owner is the AgentTask, if an agent started the job.
	Owner   Object
	Command string
	// Base is the checkpoint that a job in an isolated workspace gets a copy of. Exclude has that workspace's
	// patterns, one a line.
	Base, Exclude string
	jobplan.State

	// Changes counts the changes that the controller must act on, and Seen those that it has.
	Changes, Seen int64
	// Announced is the last phase whose Event is in the outbox. Pending has none.
	Announced v1alpha1.Phase
}

// AddAgentJob adds an agent's job, unless it is there already, and returns it as it stands.
// The run may have at most limit jobs that have not ended.
func (j *Journal) AddAgentJob(
	ctx context.Context, lease Lease, job Job, create jobplan.Create, now time.Time, limit int32,
) (stored Job, err error) {
	err = j.write(ctx, func(t *tx) {
		t.fence(lease)
		found := t.jobs(selectJob, job.Run, job.ID)
		if len(found) > 0 {
			stored = found[0]
			return
		}
		if value[int32](t, `SELECT count(*) FROM jobs WHERE run = $1 AND ended = 0`, job.Run) >= limit {
			t.fail(ErrTooManyJobs)
			return
		}
		stored = t.addJob(job, create, now)
	})
	return stored, err
}

// AddLoneJob adds the job of an object that the journal does not know, as a scope of its own.
func (j *Journal) AddLoneJob(ctx context.Context, object Object, command string, found jobplan.Find, now time.Time,
) (stored Job, err error) {
	uid := string(object.UID)
	job := Job{Run: uid, Scope: uid, Object: object, Command: command, Announced: found.Status.Phase}
	err = j.write(ctx, func(t *tx) {
		t.advance(Scope{ID: uid, Namespace: object.Namespace, Kind: object.Kind, Name: object.Name})
		stored = t.addJob(job, found, now)
	})
	return stored, err
}

func (t *tx) addJob(job Job, first jobplan.Input, now time.Time) Job {
	job = t.stepJob(job, first, now)
	t.exec(`INSERT INTO jobs (run, id, scope, namespace, name, uid, ended, unseen, data)
		VALUES ($1, $2, $3, $4, $5, $6, $7, 1, $8)`,
		job.Run, job.ID, job.Scope, job.Object.Namespace, job.Object.Name, string(job.Object.UID),
		flag(job.Phase.Ended()), encode(t, job.stored()))
	return job
}

// BindJob ties an agent's job to its object.
func (j *Journal) BindJob(ctx context.Context, key JobKey, uid types.UID) (job Job, err error) {
	err = j.write(ctx, func(t *tx) {
		job = t.lockJob(key)
		if job.Object.UID != "" {
			t.fail(ErrStale)
		}
		job.Object.UID, job.Announced = uid, v1alpha1.Pending
		job.Changes++
		t.saveJob(job)
	})
	return job, err
}

// StepJob applies an input to a job, and returns the job as it then stands.
func (j *Journal) StepJob(ctx context.Context, key JobKey, input jobplan.Input, now time.Time) (job Job, err error) {
	err = j.write(ctx, func(t *tx) {
		was := t.lockJob(key)
		if t.err != nil {
			return
		}
		job = t.stepJob(was, input, now)
		if job != was {
			t.saveJob(job)
		}
	})
	return job, err
}

// stepJob writes a step's history, and wakes whoever waits for it. The caller stores the job.
func (t *tx) stepJob(was Job, input jobplan.Input, now time.Time) Job {
	result, err := jobplan.Step(was.State, input, now)
	t.fail(err)
	job := was
	job.State = result.State

	// The job has a run of its own, so that its output is not taken for its agent's.
	ref := Ref{job.Scope, job.Object.Name, job.Run + "/" + job.ID}
	transition := result.Transition
	if transition != nil {
		change := protocol.JobChange{Phase: string(job.Phase), Cause: string(transition.Cause),
			Reason: job.Reason, Message: job.Message, ExitCode: job.ExitCode}
		if transition.From == "" {
			change.Command = job.Command
		}
		t.record(ref, protocol.RecordJob, encode(t, change))
		if job.Phase.Ended() {
			t.notify(topicJobEnd + job.Run)
		}
	}
	if result.FinalOutput != nil {
		t.record(ref, protocol.RecordOutput, encode(t, protocol.Output{Text: *result.FinalOutput}))
	}
	if result.Transition != nil || job.Stopped() != was.Stopped() || job.Dead != was.Dead {
		job.Changes++
		t.notify(topicJobs)
	}
	if job.WaitsForQuota != was.WaitsForQuota {
		t.notify(topicInbox + job.Scope)
	}
	return job
}

// JobShown notes that the controller has acted on the job as given, and adds the Events that are
// then due. They are in the outbox under the job's UID.
func (j *Journal) JobShown(ctx context.Context, shown Job, events []Event) error {
	return j.write(ctx, func(t *tx) {
		job := t.lockJob(shown.JobKey)
		if job.Announced != shown.Announced {
			t.fail(ErrStale)
		}
		for _, event := range events {
			t.event(string(job.Object.UID), event)
		}
		job.Seen, job.Announced = shown.Changes, shown.Phase
		t.saveJob(job)
	})
}

// lockJob reads by writing, so that in PostgreSQL two changes cannot interleave.
func (t *tx) lockJob(key JobKey) Job {
	return t.job(`UPDATE jobs SET ended = ended WHERE run = $1 AND id = $2 RETURNING data`, key.Run, key.ID)
}

func (t *tx) saveJob(job Job) {
	t.exec(`UPDATE jobs SET uid = $3, ended = $4, unseen = $5, data = $6 WHERE run = $1 AND id = $2`,
		job.Run, job.ID, string(job.Object.UID), flag(job.Phase.Ended()), flag(job.Seen != job.Changes),
		encode(t, job.stored()))
}

// flag is a boolean as both databases can store it.
func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

const selectJob = `SELECT data FROM jobs WHERE run = $1 AND id = $2`

func (t *tx) jobs(query string, args ...any) []Job {
	var jobs []Job
	for _, stored := range decoded[storedJob](t, query, args...) {
		jobs = append(jobs, stored.job())
	}
	return jobs
}

// job fails with ErrNotFound if the query has no row.
func (t *tx) job(query string, args ...any) Job {
	found := t.jobs(query, args...)
	if len(found) == 0 {
		t.fail(ErrNotFound)
		return Job{}
	}
	return found[0]
}

// Job returns a job, or ErrNotFound.
func (j *Journal) Job(ctx context.Context, key JobKey) (Job, error) {
	t := j.read(ctx)
	job := t.job(selectJob, key.Run, key.ID)
	return job, t.err
}

// JobOf returns the job of a BackgroundJob, or ErrNotFound.
func (j *Journal) JobOf(ctx context.Context, namespace string, uid types.UID) (Job, error) {
	t := j.read(ctx)
	job := t.job(`SELECT data FROM jobs WHERE uid = $1 AND uid <> '' AND namespace = $2`, string(uid), namespace)
	return job, t.err
}

// JobsNamed returns the jobs of all the objects that have had a name.
func (j *Journal) JobsNamed(ctx context.Context, name types.NamespacedName) ([]Job, error) {
	t := j.read(ctx)
	jobs := t.jobs(`SELECT data FROM jobs WHERE namespace = $1 AND name = $2`, name.Namespace, name.Name)
	return jobs, t.err
}

// JobFiles returns the checkpoints that a scope's jobs have ended with.
func (j *Journal) JobFiles(ctx context.Context, scope string) (ids []string, err error) {
	type ended struct {
		Files string `json:"files"`
	}
	t := j.read(ctx)
	for _, job := range decoded[ended](t, `SELECT data FROM jobs WHERE scope = $1`, scope) {
		ids = append(ids, job.Files)
	}
	return ids, t.err
}

// JobWaitsForRoom reports whether one of a scope's jobs has no Pod for a quota, or one that no node can take.
// Listeners hear InboxChanged whenever the former begins or ends for a job.
func (j *Journal) JobWaitsForRoom(ctx context.Context, scope string) (bool, error) {
	jobs, err := j.OpenJobs(ctx, scope)
	waits := func(job Job) bool { return job.WaitsForQuota || job.Reason == corev1.PodReasonUnschedulable }
	return slices.ContainsFunc(jobs, waits), err
}

// Leased reports whether a runner has a lease on a run.
func (j *Journal) Leased(ctx context.Context, scope, run string) (bool, error) {
	t := j.read(ctx)
	leases := value[int](t, `SELECT count(*) FROM leases WHERE scope = $1 AND run = $2`, scope, run)
	return leases > 0, t.err
}

// AwaitJobs calls done now and whenever a job of the run ends, until it is true or the time is up.
func (j *Journal) AwaitJobs(ctx context.Context, run string, limit time.Duration, done func() (bool, error)) error {
	return j.await(ctx, topicJobEnd+run, limit, done)
}

// WatchJobs names the jobs that have not ended, and then for a while each that has changes which
// the controller has not seen.
func (j *Journal) WatchJobs(ctx context.Context, period time.Duration, changed func(types.NamespacedName)) error {
	where := `ended = 0 OR unseen = 1`
	return j.await(ctx, topicJobs, period, func() (bool, error) {
		t := j.read(ctx)
		t.each(func(rows *sql.Rows) error {
			var name types.NamespacedName
			err := rows.Scan(&name.Namespace, &name.Name)
			if err == nil {
				changed(name)
			}
			return err
		}, `SELECT namespace, name FROM jobs WHERE `+where)
		where = `unseen = 1`
		return false, t.err
	})
}
