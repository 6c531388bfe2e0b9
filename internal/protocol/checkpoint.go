package protocol

import (
	"crypto/rand"
	"regexp"
	"strings"
)

// StoredPrefix starts the id of a checkpoint that is in the store.
const StoredPrefix = "tree:"

// Stored reports whether a checkpoint is wholly in the store. Format 2 kept its checkpoints only on the volume.
func Stored(checkpoint string) bool { return strings.HasPrefix(checkpoint, StoredPrefix) }

// A draft is the file that a tool writes before it gives it its real name. Checkpoints leave drafts out.
const draftPrefix = ".belay-"

var draftSuffix = regexp.MustCompile(`^[A-Z2-7]{26,}$`)

// NewDraftName returns a name for a draft.
func NewDraftName() string { return draftPrefix + rand.Text() }

// IsDraft reports whether a file's name is that of a draft.
func IsDraft(name string) bool {
	suffix, hasPrefix := strings.CutPrefix(name, draftPrefix)
	return hasPrefix && draftSuffix.MatchString(suffix)
}
