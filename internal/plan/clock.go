package plan

import (
	"time"

	"belay.dev/belay/internal/statelog"
)

// elapsed returns the time that a clock has counted. A new leader whose own clock is behind takes none back.
func elapsed(clock statelog.Clock, now time.Time) time.Duration {
	if clock.Since.IsZero() {
		return clock.Spent
	}
	return clock.Spent + max(0, now.Sub(clock.Since))
}

// runClock starts or stops a clock, unless it is so already.
func runClock(clock *statelog.Clock, running bool, now time.Time) {
	switch {
	case !running:
		*clock = statelog.Clock{Spent: elapsed(*clock, now)}
	case clock.Since.IsZero():
		clock.Since = now
	}
}
