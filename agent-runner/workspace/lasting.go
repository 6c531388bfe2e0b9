package workspace

import (
	"fmt"
	"regexp"
)

// LastingError is a failure to fill the workspace that would happen again until a person has mended its cause.
type LastingError struct{ Err error }

func (e LastingError) Error() string { return e.Err.Error() }
func (e LastingError) Unwrap() error { return e.Err }

func lasting(format string, args ...any) error { return LastingError{fmt.Errorf(format, args...)} }

// lastingGitFault matches what git and ssh say, in the C locale, of a wrong address, login or revision. Git exits
// with 128 for these and for a server that is down alike, and only the latter is worth waiting for.
var lastingGitFault = regexp.MustCompile(`Authentication failed|could not read (Username|Password)|` +
	`returned error: 40[134]|repository '.*' not found|Repository not found|does not appear to be a git repository|` +
	`Permission denied \(|Host key verification failed|transport '.*' not allowed|` +
	`couldn't find remote ref|not our ref|unadvertised object|invalid refspec|did not contain [0-9a-f]+|` +
	// These are from git-lfs, or about it.
	`Git credentials for .* not found|Authentication required|Authorization error|Repository or object not found|` +
	`\[4(04|10|22)\]|'lfs' is not a git command`)
