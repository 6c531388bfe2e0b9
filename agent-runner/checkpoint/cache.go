package checkpoint

import (
	"bufio"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"belay.dev/belay/internal/snapshot"
)

const (
	cacheFile = "scanned"
	// shareAfter is how much reading, in bytes, is worth sparing the next Pod.
	shareAfter = 4 << 20
	// abandoned is the age at which a temporary file must be that of a killed Pod.
	abandoned = time.Hour
)

// cache is a copy on the volume of what the scanner knows. It spares the next Pod reading the files that have not
// changed. It may be stale or lost, which only costs time.
type cache struct {
	dir    string
	loaded bool
	// shared is the scanner's Work when the copy was written.
	shared int64
}

func (c *cache) load(scanner *snapshot.Scanner) {
	if c.loaded {
		return
	}
	c.loaded = true
	file, err := os.Open(filepath.Join(c.dir, cacheFile))
	if err == nil {
		_ = scanner.ReadCache(file)
		_ = file.Close()
	}
	leftovers, _ := filepath.Glob(filepath.Join(c.dir, cacheFile+".*"))
	for _, leftover := range leftovers {
		info, err := os.Stat(leftover)
		if err == nil && time.Since(info.ModTime()) > abandoned {
			_ = os.Remove(leftover)
		}
	}
}

func (c *cache) share(scanner *snapshot.Scanner) {
	if scanner.Work()-c.shared < shareAfter {
		return
	}
	c.shared = scanner.Work()
	if err := c.write(scanner); err != nil {
		slog.Warn("the next Pod will read the whole workspace for its first checkpoint", "cause", err)
	}
}

func (c *cache) write(scanner *snapshot.Scanner) error {
	file, err := os.CreateTemp(c.dir, cacheFile+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	out := bufio.NewWriter(file)
	if err := errors.Join(scanner.WriteCache(out), out.Flush(), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(c.dir, cacheFile))
}
