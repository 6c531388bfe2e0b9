package journal

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"belay.dev/belay/internal/manager/modelcall/ratelimit"
)

// Limits returns the store of the rate limits that all of this journal's managers share.
func (j *Journal) Limits() ratelimit.Store {
	if j.Shared() {
		return sharedLimits{j}
	}
	return &ratelimit.Memory{}
}

type sharedLimits struct{ j *Journal }

func (s sharedLimits) Update(ctx context.Context, key string, change func(time.Time, *ratelimit.State)) error {
	return s.j.write(ctx, func(t *tx) {
		t.fleeting()
		var data []byte
		var now time.Time
		t.each(func(rows *sql.Rows) error { return rows.Scan(&data, &now) },
			`INSERT INTO limits (name, at, state) VALUES ($1, 0, '{}') ON CONFLICT (name) DO UPDATE SET at = limits.at
			RETURNING state, clock_timestamp()`, key)
		var state ratelimit.State
		if t.fail(json.Unmarshal(data, &state)); t.err != nil {
			return
		}
		if state.At.IsZero() {
			t.exec(`DELETE FROM limits WHERE at BETWEEN 1 AND $1`, now.Add(-ratelimit.Forgotten).UnixMicro())
		}
		change(now, &state)
		t.exec(`UPDATE limits SET at = $2, state = $3 WHERE name = $1`, key, now.UnixMicro(), encode(t, state))
	})
}
