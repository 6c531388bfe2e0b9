package snapshot

import (
	"path"
	"slices"
)

// Top returns the entries that the last scan found in its top folder.
func (s *Scanner) Top() []Entry { return s.folders[""].entries() }

// Skipped returns the paths that the last scan excluded or could not read, in order.
func (s *Scanner) Skipped() (paths []string) {
	for _, folder := range s.folders {
		for _, entry := range folder.entries() {
			if entry.Kind == Skipped {
				paths = append(paths, path.Join(folder.Path, entry.Name))
			}
		}
	}
	slices.Sort(paths)
	return paths
}
