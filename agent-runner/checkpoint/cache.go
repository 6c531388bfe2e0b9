package checkpoint

import (
	"bufio"
	"encoding/gob"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	// openCost is the number of bytes that take as long to read as a file takes to open.
	openCost = 16 << 10
	// shareAfter is how much reading, in bytes, is worth sparing the next Pod.
	shareAfter = 4 << 20
	// abandoned is the age at which a temporary file must be that of a killed Pod.
	abandoned = 24 * time.Hour
)

// stamp changes whenever a file's content does. No program can set Changed.
type stamp struct {
	Inode                   uint64
	Size, Modified, Changed int64
}

func stampOf(st *syscall.Stat_t) stamp {
	return stamp{st.Ino, st.Size, st.Mtim.Nano(), st.Ctim.Nano()}
}

// settled reports whether the file system's clock has ticked since the stamp. Until it has, another
// write could leave the stamp as it is.
func (s stamp) settled() bool {
	tick := 20 * time.Millisecond
	if s.Changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return time.Since(time.Unix(0, s.Changed)) > tick
}

// known is a path's stored object. Only files have a Stamp.
type known struct {
	Stamp stamp
	Hash  hash
}

// cache spares reading the files that have not changed. A copy on the volume does the same for the
// next Pod; it may be stale or lost, which only costs time.
type cache struct {
	paths map[string]known
	// unshared is the reading that the copy on the volume would not spare.
	unshared int64
}

func cachePath(o objects) string { return filepath.Join(string(o), "cache") }

func (c *cache) load(o objects) {
	c.paths = map[string]known{}
	file, err := os.Open(cachePath(o))
	if err == nil {
		if gob.NewDecoder(file).Decode(&c.paths) != nil {
			clear(c.paths)
		}
		_ = file.Close()
	}
	leftovers, _ := os.ReadDir(o.temp())
	for _, leftover := range leftovers {
		info, err := leftover.Info()
		if err == nil && time.Since(info.ModTime()) > abandoned {
			_ = os.Remove(filepath.Join(o.temp(), leftover.Name()))
		}
	}
}

func (c *cache) update(o objects, paths map[string]known, work int64) {
	c.paths = paths
	c.unshared += work
	if c.unshared < shareAfter {
		return
	}
	c.unshared = 0
	if err := c.share(o); err != nil {
		slog.Warn("the next Pod will read the whole workspace for its first checkpoint", "cause", err)
	}
}

func (c *cache) share(o objects) error {
	file, err := os.CreateTemp(o.temp(), "")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	out := bufio.NewWriter(file)
	if err := errors.Join(gob.NewEncoder(out).Encode(c.paths), out.Flush(), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), cachePath(o))
}
