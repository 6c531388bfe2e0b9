package ratelimit

import (
	"context"
	"encoding/json"
	"time"
)

// Database is the part of the journal in which managers share their limits.
type Database interface {
	// Shared reports whether there may be other managers.
	Shared() bool
	UpdateLimit(ctx context.Context, name string, forgetAfter time.Duration,
		change func(now time.Time, state []byte) ([]byte, error)) error
}

// StoreFor returns a Store that all the managers of a database share. A single manager needs only its memory.
func StoreFor(database Database) Store {
	if database.Shared() {
		return databaseStore{database}
	}
	return &Memory{}
}

type databaseStore struct{ database Database }

func (s databaseStore) Update(ctx context.Context, key string, change func(time.Time, *State)) error {
	return s.database.UpdateLimit(ctx, key, Forgotten, func(now time.Time, data []byte) ([]byte, error) {
		var state State
		if err := json.Unmarshal(data, &state); err != nil {
			return nil, err
		}
		change(now, &state)
		return json.Marshal(state)
	})
}
