package speccheck

import (
	"fmt"
	"regexp"

	"belay.dev/belay/api/v1alpha1"
)

const longestRevision = 255

// notARevision fits what Git would read as an option, a refspec, a range or a search. It follows the rules of
// "git check-ref-format".
var notARevision = regexp.MustCompile(`^$|^[-+./]|^@$|[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[./]$`)

// RevisionInput checks the input that a Git source, which may be nil, takes its revision from. A stranger may have
// written the value, so it must be the plain name of a branch, a tag, a ref or a commit.
func RevisionInput(git *v1alpha1.GitSource, inputs map[string]v1alpha1.Text) error {
	if git == nil || git.RevisionInput == "" {
		return nil
	}
	value, isInput := inputs[git.RevisionInput]
	if !isInput {
		return fmt.Errorf("workspace.git.revisionInput names %q, which is not an input", git.RevisionInput)
	}
	if len(value) > longestRevision || notARevision.MatchString(string(value)) {
		return fmt.Errorf("input %q is %.63q, which is not the name of a Git branch, tag or commit",
			git.RevisionInput, value)
	}
	return nil
}
