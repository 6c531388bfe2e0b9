package journal

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Object names one of Belay's Kubernetes objects.
type Object struct {
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// Event is a Kubernetes Event that is yet to be created. It enters the outbox in the transaction
// that it tells of, so a crash neither loses nor invents one.
type Event struct {
	// ID is set by the outbox, and makes the Event's name.
	ID      int64     `json:"-"`
	Object  Object    `json:"object"`
	Time    time.Time `json:"time"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Warning bool      `json:"warning,omitempty"`
}

func (t *tx) event(scope string, e Event) {
	t.exec(`INSERT INTO outbox (scope, data) VALUES ($1, $2)`, scope, encode(t, e))
}

// Outbox returns a scope's oldest unpublished Events, up to a few hundred.
func (j *Journal) Outbox(ctx context.Context, scope string) ([]Event, error) {
	var events []Event
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		var e Event
		var data []byte
		if err := rows.Scan(&e.ID, &data); err != nil {
			return err
		}
		err := json.Unmarshal(data, &e)
		events = append(events, e)
		return err
	}, `SELECT id, data FROM outbox WHERE scope = $1 ORDER BY id LIMIT 256`, scope)
	return events, t.err
}

// Published takes Events out of the outbox.
func (j *Journal) Published(ctx context.Context, events []Event) error {
	return j.write(ctx, func(t *tx) {
		for _, e := range events {
			t.exec(`DELETE FROM outbox WHERE id = $1`, e.ID)
		}
	})
}
