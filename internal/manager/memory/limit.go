package memory

import (
	"fmt"
	"math"
	"runtime/debug"
	"strconv"
)

const (
	// DefaultLimit is the memory of a manager whose container's limit is not known.
	DefaultLimit = 2 << 30
	// leastLimit is about what an idle manager takes.
	leastLimit = 32 << 20
	// limitVariable gets the container's limit from the Downward API, or the node's memory if there is no limit.
	limitVariable = "BELAY_MEMORY_LIMIT"
)

// LimitFromEnv returns the memory that the manager may use, in bytes.
func LimitFromEnv(getenv func(string) string) (int64, error) {
	text := getenv(limitVariable)
	if text == "" {
		return DefaultLimit, nil
	}
	limit, err := strconv.ParseInt(text, 10, 64)
	if err != nil || limit < leastLimit {
		return 0, fmt.Errorf("%s is %q, and must be a number of bytes of at least %d", limitVariable, text, leastLimit)
	}
	return limit, nil
}

// LimitRuntime has the garbage collector work harder as the manager nears its limit, unless GOMEMLIMIT says otherwise.
// A quarter is left for what Go does not count: SQLite's memory, the program itself, and the kernel's buffers.
func LimitRuntime(limit int64) {
	if debug.SetMemoryLimit(-1) == math.MaxInt64 {
		debug.SetMemoryLimit(limit / 4 * 3)
	}
}
