// Package version says which build of Belay a program is.
package version

import "runtime/debug"

// stamped is set by the linker, in hack/build and in the Dockerfile.
var stamped string

// String returns the version. A plain "go build" stamps none, and gets the one that Go derives from the repository.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
