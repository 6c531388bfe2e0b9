//go:build !linux

package snapshot

import (
	"io/fs"
	"os"
)

const openFlags = os.O_RDONLY

// stampOf has every scan read every file. Only runners scan twice, and they run on Linux.
func stampOf(fs.FileInfo) stamp { return stamp{} }
