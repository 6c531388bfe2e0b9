package journal

import (
	"context"
	"encoding/base64"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// MaxBroadcast is the size of the largest message. PostgreSQL takes 7999 bytes, which hold this much in base64.
const MaxBroadcast = 5900

// Broadcast passes messages, in order, to each manager that shares the journal, this one included. They are not
// stored, so a manager that is not connected misses them.
func (j *Journal) Broadcast(ctx context.Context, messages [][]byte) error {
	p, shared := j.driver.(*postgres)
	if !shared {
		return nil
	}
	payloads := make([]string, len(messages))
	for i, message := range messages {
		payloads[i] = base64.StdEncoding.EncodeToString(message)
	}
	_, err := p.db.ExecContext(ctx, "SELECT pg_notify('belay_live', m) FROM unnest($1::text[]) AS m", payloads)
	return err
}

// HearBroadcasts hands on each message until ctx ends. It has a connection of its own, so that the messages hold up
// none of the journal's announcements. hear must not block.
func (j *Journal) HearBroadcasts(ctx context.Context, hear func(message []byte)) {
	p, shared := j.driver.(*postgres)
	if !shared {
		return
	}
	decode := func(payload string) {
		message, err := base64.StdEncoding.DecodeString(payload)
		if err == nil {
			hear(message)
		}
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		listen(ctx, p.config, "LISTEN belay_live", func() {}, decode)
	}, time.Second/2)
}
