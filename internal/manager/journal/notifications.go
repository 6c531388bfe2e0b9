package journal

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"belay.dev/belay/api/v1alpha1"
)

const topicNotifications = "notifications"

// Notification is a message that is yet to be delivered. It enters the queue in the commit that it tells of, so a
// crash neither loses nor invents one.
type Notification struct {
	// ID is the same in every try, so that a receiver can tell a repeat.
	ID string `json:"id"`
	// About is the workflow or lone task.
	About   Object          `json:"about"`
	To      v1alpha1.Notify `json:"to"`
	Body    json.RawMessage `json:"body"`
	Created time.Time       `json:"created"`
	// Tries counts those that have failed, and Problem says why the last one did.
	Tries   int    `json:"tries,omitempty"`
	Problem string `json:"problem,omitempty"`
}

// Receiver stands for an address, by the Secret that holds it.
type Receiver struct {
	Namespace string
	// URL is the Secret's name and key.
	URL string
}

func (t *tx) enqueue(notifications []Notification) {
	for number, n := range notifications {
		url := n.To.URLSecretRef.Name + "/" + n.To.URLSecretRef.Key
		t.exec(`INSERT INTO notifications (id, namespace, url, due, number, data) VALUES ($1, $2, $3, $4, $5, $6)`,
			n.ID, n.About.Namespace, url, n.Created.UnixMicro(), number, encode(t, n))
	}
	if len(notifications) > 0 {
		t.notify(topicNotifications)
	}
}

// WatchNotifications calls look now and whenever the queue has grown, until look fails or the time is up.
func (j *Journal) WatchNotifications(ctx context.Context, limit time.Duration, look func() error) error {
	return j.await(ctx, topicNotifications, limit, func() (bool, error) { return false, look() })
}

// DueReceivers returns those for which a message is due, with the one that has waited longest first.
func (j *Journal) DueReceivers(ctx context.Context, now time.Time) ([]Receiver, error) {
	var receivers []Receiver
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		var r Receiver
		err := rows.Scan(&r.Namespace, &r.URL)
		receivers = append(receivers, r)
		return err
	}, `SELECT namespace, url FROM notifications WHERE due <= $1 GROUP BY namespace, url ORDER BY min(due)`,
		now.UnixMicro())
	return receivers, t.err
}

// NextNotification returns a receiver's first message that is due, or ErrNotFound.
func (j *Journal) NextNotification(ctx context.Context, r Receiver, now time.Time) (Notification, error) {
	t := j.read(ctx)
	found := decoded[Notification](t, `SELECT data FROM notifications WHERE namespace = $1 AND url = $2 AND due <= $3
		ORDER BY due, number LIMIT 1`, r.Namespace, r.URL, now.UnixMicro())
	if len(found) == 0 {
		t.fail(ErrNotFound)
		return Notification{}, t.err
	}
	return found[0], t.err
}

// PostponeNotification stores a message as it is after a failed try, together with any Events about that.
func (j *Journal) PostponeNotification(ctx context.Context, n Notification, due time.Time, events ...Event) error {
	return j.write(ctx, func(t *tx) {
		t.exec(`UPDATE notifications SET due = $2, data = $3 WHERE id = $1`, n.ID, due.UnixMicro(), encode(t, n))
		t.eventsOfLivingScope(string(n.About.UID), events)
	})
}

// RemoveNotification takes a message out of the queue, and stores any Events about that.
func (j *Journal) RemoveNotification(ctx context.Context, n Notification, events ...Event) error {
	return j.writeDeletion(ctx, func(t *tx) {
		t.exec(`DELETE FROM notifications WHERE id = $1`, n.ID)
		t.eventsOfLivingScope(string(n.About.UID), events)
	})
}

// eventsOfLivingScope drops the Events if the scope has been deleted, since nobody would publish them.
func (t *tx) eventsOfLivingScope(scope string, events []Event) {
	for _, event := range events {
		t.exec(`INSERT INTO outbox (scope, data) SELECT scope, $2 FROM scopes WHERE scope = $1`, scope, encode(t, event))
		t.notify(topicInbox + scope)
	}
}
