package journal

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// Lease is one Pod's right to work on one run. It never changes; it is granted and revoked.
type Lease struct {
	Ref
	ID string
	// Pod is the UID of the runner's Pod.
	Pod        string
	Assignment Assignment
}

// Assignment is what the controller decided for a lease. The gateway fills in the outputs of other
// tasks and the models before a runner gets it.
type Assignment struct {
	protocol.Assignment
	// Object is the AgentTask.
	Object Object `json:"object"`
	// Root is the workflow or lone task.
	Root  Object `json:"root"`
	Model string `json:"model"`
	// Origins are where the conversation comes from, nearest first. The first that has entries counts.
	Origins []protocol.Origin `json:"origins,omitempty"`
	// Claim is the workspace's PersistentVolumeClaim, and Pod the settings that jobs inherit.
	Claim string               `json:"claim,omitempty"`
	Pod   v1alpha1.PodSettings `json:"pod"`
	// SharedClaim is true for a claim of the user's, which other scopes may write to.
	SharedClaim bool `json:"sharedClaim,omitempty"`
}

func (t *tx) grant(l Lease) {
	t.exec(`INSERT INTO leases (id, scope, task, run, pod, writes, assignment) VALUES ($1, $2, $3, $4, $5, 0, $6)`,
		l.ID, l.Scope, l.Task, l.Run, l.Pod, encode(t, l.Assignment))
	t.notify(topicPod + l.Pod)
}

// fence fails the transaction unless the lease stands. It writes the row, so that in PostgreSQL a
// revocation waits for this transaction or this one sees the revocation.
func (t *tx) fence(l Lease) {
	if t.exec(`UPDATE leases SET writes = writes + 1 WHERE id = $1 AND pod = $2`, l.ID, l.Pod) == 0 {
		t.fail(ErrLeaseLost)
	}
}

// Lease returns a lease that the Pod holds, or ErrLeaseLost.
func (j *Journal) Lease(ctx context.Context, id, pod string) (Lease, error) {
	var l Lease
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		var data []byte
		if err := rows.Scan(&l.ID, &l.Scope, &l.Task, &l.Run, &l.Pod, &data); err != nil {
			return err
		}
		return json.Unmarshal(data, &l.Assignment)
	}, `SELECT id, scope, task, run, pod, assignment FROM leases WHERE id = $1 AND pod = $2`, id, pod)
	if l.ID == "" {
		t.fail(ErrLeaseLost)
	}
	return l, t.err
}

// Holds returns ErrLeaseLost unless the lease still stands.
func (j *Journal) Holds(ctx context.Context, l Lease) error {
	t := j.read(ctx)
	if len(column[string](t, `SELECT id FROM leases WHERE id = $1`, l.ID)) == 0 {
		t.fail(ErrLeaseLost)
	}
	return t.err
}

// Alone reports whether no other run of a lease's scope has a lease, or has left a record since the
// lease's conversation began. A conversation that goes on from other runs began with the first of those.
// On a shared claim no run is alone, since it is not known who else writes there.
func (j *Journal) Alone(ctx context.Context, l Lease) (bool, error) {
	if l.Assignment.SharedClaim {
		return false, nil
	}
	own := []string{l.Run}
	for _, origin := range l.Assignment.Origins {
		own = append(own, origin.RunID)
	}
	t := j.read(ctx)
	active := column[string](t, `SELECT run FROM leases WHERE scope = $1`, l.Scope)
	active = append(active, column[string](t, `SELECT DISTINCT run FROM records WHERE scope = $1 AND run <> ''
		AND id > (SELECT coalesce(min(id), 0) FROM records WHERE run = $2 AND seq = 1)`, l.Scope, own[len(own)-1])...)
	others := slices.DeleteFunc(active, func(run string) bool {
		starter, _, _ := strings.Cut(run, "/") // a job's records are under RUN/ID
		return slices.Contains(own, starter)
	})
	return len(others) == 0, t.err
}

// AwaitLeases returns the ids of a Pod's leases once they differ from held, or after a heartbeat.
func (j *Journal) AwaitLeases(ctx context.Context, pod string, held []string) (ids []string, err error) {
	held = slices.Sorted(slices.Values(held))
	err = j.await(ctx, topicPod+pod, protocol.Heartbeat, func() (bool, error) {
		t := j.read(ctx)
		ids = column[string](t, `SELECT id FROM leases WHERE pod = $1`, pod)
		slices.Sort(ids)
		return !slices.Equal(ids, held), t.err
	})
	return ids, err
}

// Beat counts a heartbeat of a runner Pod. A count needs no clock that the managers agree on.
func (j *Journal) Beat(ctx context.Context, scope, pod string) error {
	return j.write(ctx, func(t *tx) {
		if t.exec(`UPDATE runners SET beats = beats + 1 WHERE pod = $1 AND beats > 0`, pod) == 0 {
			t.exec(`INSERT INTO runners (pod, scope, beats) VALUES ($1, $2, 1)
				ON CONFLICT (pod) DO UPDATE SET beats = abs(runners.beats) + 1`, pod, scope)
			t.notify(topicInbox + scope)
		}
	})
}

// HangUp notes that a runner has broken off its poll. Its count is negative until its next beat.
func (j *Journal) HangUp(ctx context.Context, scope, pod string) error {
	return j.write(ctx, func(t *tx) {
		t.exec(`UPDATE runners SET beats = -beats WHERE pod = $1 AND beats > 0`, pod)
		t.notify(topicInbox + scope)
	})
}

// Beats returns the heartbeats of a scope's runners, by Pod UID.
func (j *Journal) Beats(ctx context.Context, scope string) (map[string]int64, error) {
	beats := map[string]int64{}
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		var pod string
		var count int64
		err := rows.Scan(&pod, &count)
		beats[pod] = count
		return err
	}, `SELECT pod, beats FROM runners WHERE scope = $1`, scope)
	return beats, t.err
}
