package runner

import "runtime/debug"

// gcPercent keeps the runner under 150 MiB with 200,000 files. Most of its heap is then packs and indexes, which hold
// no pointers, so collecting more often costs little.
const gcPercent = 40

// TuneCollector sets Go's garbage collector for the whole process. It overrides GOGC, which in a Pod is meant for the
// agent's programs.
func TuneCollector() { debug.SetGCPercent(gcPercent) }
