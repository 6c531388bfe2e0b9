package journal

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

const (
	// topicJobs is for the controller, and topicJobEnd, with a run, for the agent that waits.
	topicJobs   = "jobs"
	topicJobEnd = "jobEnd/"
	// DefaultJobTimeout is that of a job that sets none.
	DefaultJobTimeout = time.Hour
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
	Timeout time.Duration

	Verdict
	ExitCode                *int32
	Created, Started, Ended time.Time
	// Output is the end of the output, and Dropped the number of bytes before it.
	Output  string
	Dropped int64

	// Pod, PodName and Key are those of the one claim that was granted.
	Pod          types.UID
	PodName, Key string
	// Stop is how the job ends, once its processes are Dead, unless it turns out to have exited.
	Stop     Verdict
	Stopping time.Time
	Dead     bool

	// Changes counts the changes that the controller must act on, and Seen those that it has.
	Changes, Seen int64
	// Announced is the last phase whose Event is in the outbox. Pending has none.
	Announced v1alpha1.Phase
}

// Verdict is a phase and why.
type Verdict struct {
	Phase           v1alpha1.Phase
	Reason, Message string
}

// Deadline is when the job times out.
func (b *Job) Deadline() time.Time { return b.Created.Add(b.Timeout) }

// TimedOut is the verdict at the Deadline.
func (b *Job) TimedOut() Verdict {
	return Verdict{v1alpha1.Failed, "Timeout", fmt.Sprintf("the command was killed at its timeout of %s", b.Timeout)}
}

// Halt has the job stopped. The first verdict stands.
func (b *Job) Halt(v Verdict, now time.Time) {
	if b.Stopping.IsZero() {
		b.Stop, b.Stopping = v, now
	}
}

// StartJob adds an agent's job, unless it is there already, and returns it as it stands.
func (j *Journal) StartJob(ctx context.Context, lease Lease, b Job, limit int32) (stored Job, err error) {
	err = j.write(ctx, func(t *tx) {
		t.fence(lease)
		if found := t.jobs(`run = $1 AND id = $2`, b.Run, b.ID); len(found) > 0 {
			stored = found[0]
		} else if value[int32](t, `SELECT count(*) FROM jobs WHERE run = $1 AND ended = 0`, b.Run) >= limit {
			t.fail(ErrTooManyJobs)
		} else {
			stored = t.addJob(b)
		}
	})
	return stored, err
}

// AddLoneJob adds a job that is its own scope.
func (j *Journal) AddLoneJob(ctx context.Context, b Job) (stored Job, err error) {
	b.Scope, b.JobKey = string(b.Object.UID), JobKey{Run: string(b.Object.UID)}
	err = j.write(ctx, func(t *tx) {
		t.advance(Scope{ID: b.Scope, Namespace: b.Object.Namespace, Kind: b.Object.Kind, Name: b.Object.Name})
		stored = t.addJob(b)
	})
	return stored, err
}

func (t *tx) addJob(b Job) Job {
	b.Phase, b.Changes = cmp.Or(b.Phase, v1alpha1.Pending), 1
	t.exec(`INSERT INTO jobs (run, id, scope, namespace, name, uid, ended, unseen, data) VALUES ($1, $2, $3, $4, $5, $6, $7, 1, $8)`,
		b.Run, b.ID, b.Scope, b.Object.Namespace, b.Object.Name, string(b.Object.UID), flag(b.Phase.Ended()), encode(t, b))
	t.recordJob(b, protocol.RecordJob, encode(t, protocol.JobChange{Phase: string(b.Phase), Command: b.Command, Reason: b.Reason, Message: b.Message}))
	t.notify(topicJobs)
	return b
}

// BindJob ties an agent's job to its object.
func (j *Journal) BindJob(ctx context.Context, key JobKey, uid types.UID) (b Job, err error) {
	err = j.write(ctx, func(t *tx) {
		if b = t.lockJob(key); b.Object.UID != "" {
			t.fail(ErrStale)
		}
		b.Object.UID, b.Announced = uid, v1alpha1.Pending
		b.Changes++
		t.saveJob(b)
	})
	return b, err
}

// UpdateJob changes a job that has not ended, and returns it as it then stands. The change may set
// Output to any length: the whole goes to the history if the job's processes are over.
func (j *Journal) UpdateJob(ctx context.Context, key JobKey, change func(*Job)) (b Job, err error) {
	err = j.write(ctx, func(t *tx) {
		if b = t.lockJob(key); t.err != nil || b.Phase.Ended() {
			return
		}
		was := b
		if change(&b); !b.Phase.Ended() && !b.Stopping.IsZero() && (b.Key == "" || b.Dead) {
			b.Verdict = b.Stop
		}
		if b.Phase != was.Phase {
			t.recordJob(b, protocol.RecordJob, encode(t, protocol.JobChange{Phase: string(b.Phase), Reason: b.Reason, Message: b.Message, ExitCode: b.ExitCode}))
		}
		if b.Phase.Ended() {
			b.Ended = time.Now()
			t.notify(topicJobEnd + b.Run)
		}
		if (b.Phase.Ended() || b.Dead) && !was.Dead {
			t.recordJob(b, protocol.RecordOutput, encode(t, protocol.Output{Text: b.wholeOutput()}))
		}
		tail := protocol.Tail(b.Output, protocol.JobTail)
		b.Output, b.Dropped = tail, b.Dropped+int64(len(b.Output)-len(tail))
		if b.Phase != was.Phase || b.Stop != was.Stop || b.Dead != was.Dead {
			b.Changes++
			t.notify(topicJobs)
		}
		t.saveJob(b)
	})
	return b, err
}

func (b *Job) wholeOutput() string {
	if b.Dropped == 0 {
		return b.Output
	}
	return fmt.Sprintf("[the first %d bytes are left out]\n%s", b.Dropped, b.Output)
}

// JobShown notes that the controller has acted on the job as given, and adds the Events that are
// then due. They are in the outbox under the job's UID.
func (j *Journal) JobShown(ctx context.Context, shown Job, events []Event) error {
	return j.write(ctx, func(t *tx) {
		b := t.lockJob(shown.JobKey)
		if b.Announced != shown.Announced {
			t.fail(ErrStale)
		}
		for _, event := range events {
			t.event(string(b.Object.UID), event)
		}
		b.Seen, b.Announced = shown.Changes, shown.Phase
		t.saveJob(b)
	})
}

// lockJob reads by writing, so that in PostgreSQL two changes cannot interleave.
func (t *tx) lockJob(key JobKey) Job {
	found := decoded[Job](t, `UPDATE jobs SET ended = ended WHERE run = $1 AND id = $2 RETURNING data`, key.Run, key.ID)
	if len(found) == 0 {
		t.fail(ErrNotFound)
		return Job{}
	}
	return found[0]
}

func (t *tx) saveJob(b Job) {
	t.exec(`UPDATE jobs SET uid = $3, ended = $4, unseen = $5, data = $6 WHERE run = $1 AND id = $2`,
		b.Run, b.ID, string(b.Object.UID), flag(b.Phase.Ended()), flag(b.Seen != b.Changes), encode(t, b))
}

// recordJob gives the job a run of its own, so that its output is not taken for its agent's.
func (t *tx) recordJob(b Job, kind string, data []byte) {
	t.record(Ref{b.Scope, b.Object.Name, b.Run + "/" + b.ID}, kind, data)
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

func (t *tx) jobs(where string, args ...any) []Job {
	return decoded[Job](t, `SELECT data FROM jobs WHERE `+where, args...)
}

func (j *Journal) oneJob(ctx context.Context, where string, args ...any) (Job, error) {
	t := j.read(ctx)
	if found := t.jobs(where, args...); len(found) > 0 {
		return found[0], t.err
	}
	return Job{}, cmp.Or(t.err, ErrNotFound)
}

// Job returns a job, or ErrNotFound.
func (j *Journal) Job(ctx context.Context, key JobKey) (Job, error) {
	return j.oneJob(ctx, `run = $1 AND id = $2`, key.Run, key.ID)
}

// JobOf returns the job of a BackgroundJob, or ErrNotFound.
func (j *Journal) JobOf(ctx context.Context, namespace string, uid types.UID) (Job, error) {
	return j.oneJob(ctx, `uid = $1 AND uid <> '' AND namespace = $2`, string(uid), namespace)
}

// JobsNamed returns the jobs of all the objects that have had a name.
func (j *Journal) JobsNamed(ctx context.Context, name types.NamespacedName) ([]Job, error) {
	t := j.read(ctx)
	return t.jobs(`namespace = $1 AND name = $2`, name.Namespace, name.Name), t.err
}

// Leased reports whether a runner has a lease on a run.
func (j *Journal) Leased(ctx context.Context, scope, run string) (bool, error) {
	t := j.read(ctx)
	return len(column[string](t, `SELECT id FROM leases WHERE scope = $1 AND run = $2`, scope, run)) > 0, t.err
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
