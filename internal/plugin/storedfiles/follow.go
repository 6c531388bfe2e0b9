package storedfiles

import (
	"context"
	"fmt"
	"path"
	"strings"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// maxLinks is how many links Linux follows in one path.
const maxLinks = 40

// Follow is snapshot.Find for a path that may lead through links within the workspace. For a path under a folder
// that the store has left out, it returns that folder's entry.
func Follow(ctx context.Context, from snapshot.Blobs, top snapshot.Entry, at string) (none snapshot.Entry, err error) {
	outside := fmt.Errorf("%q leads out of the workspace", at)
	// trail goes from the top to where the search has got, and names are the rest of the way.
	trail, names := []snapshot.Entry{top}, strings.Split(at, "/")
	links := 0
	for len(names) > 0 {
		name := names[0]
		names = names[1:]
		if name == ".." {
			trail = trail[:len(trail)-1]
			if len(trail) == 0 {
				return none, outside
			}
			continue
		}
		if name == "" || name == "." {
			continue
		}

		entry, err := snapshot.Find(ctx, from, trail[len(trail)-1], name)
		if err != nil || entry.Kind == snapshot.Skipped {
			return entry, err
		}
		if entry.Kind != snapshot.Link {
			trail = append(trail, entry)
			continue
		}

		links++
		if links > maxLinks {
			return none, fmt.Errorf("%q leads through too many links", at)
		}
		target, fromTop := strings.CutPrefix(entry.Target+"/", protocol.WorkspaceDir+"/")
		if fromTop {
			trail = trail[:1]
		} else if path.IsAbs(target) {
			return none, outside
		}
		names = append(strings.Split(target, "/"), names...)
	}
	return trail[len(trail)-1], nil
}
