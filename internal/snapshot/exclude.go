package snapshot

import (
	"fmt"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Patterns name paths as the lines of a .gitignore do, but without "!".
type Patterns []string

// Check says what is wrong with the first pattern that cannot be used.
func (patterns Patterns) Check() error {
	for _, pattern := range patterns {
		glob := strings.Trim(pattern, "/")
		switch {
		case strings.HasPrefix(pattern, "!"):
			return fmt.Errorf(`the pattern %q starts with "!", but nothing can be included again`, pattern)
		case glob == "." || path.Clean(glob) != glob || strings.HasPrefix(glob+"/", "../"):
			return fmt.Errorf(`the pattern %q is not a plain path, such as "/build" or "*.log"`, pattern)
		case !doublestar.ValidatePattern(glob):
			return fmt.Errorf(`the pattern %q has a bracket, a brace or a backslash that is not closed`, pattern)
		}
	}
	return nil
}

// match reports whether a pattern names an entry of the folder at a path, which is "" for the top one.
func (patterns Patterns) match(folder, name string, isFolder bool) bool {
	for _, pattern := range patterns {
		glob, onlyFolders := strings.CutSuffix(pattern, "/")
		if onlyFolders && !isFolder {
			continue
		}
		subject := name
		if strings.Contains(glob, "/") {
			glob, subject = strings.TrimPrefix(glob, "/"), path.Join(folder, name)
		}
		if doublestar.MatchUnvalidated(glob, subject) {
			return true
		}
	}
	return false
}

// Excludes reports whether a pattern names a path itself. The folders that lead to it are not looked at.
func (patterns Patterns) Excludes(at string, isFolder bool) bool {
	folder, name := path.Split(at)
	return patterns.match(folder, name, isFolder)
}
