package journal

import (
	"context"

	"belay.dev/belay/internal/protocol"
)

// Told returns what people have said to a run while it had a lease, oldest first.
func (j *Journal) Told(ctx context.Context, run string) ([]protocol.Told, error) {
	const query = `SELECT data FROM records WHERE run = $1 AND kind = $2 ORDER BY id`
	t := j.read(ctx)
	told := decoded[protocol.Told](t, query, run, protocol.RecordTold)
	return told, t.err
}
