package protocol

import "strings"

// StoredPrefix starts the id of a checkpoint that is in the store.
const StoredPrefix = "tree:"

// Stored reports whether a checkpoint is wholly in the store. Format 2 kept its checkpoints only on the volume.
func Stored(checkpoint string) bool { return strings.HasPrefix(checkpoint, StoredPrefix) }
