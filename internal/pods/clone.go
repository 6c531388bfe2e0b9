package pods

import (
	"fmt"

	"k8s.io/utils/ptr"

	"belay.dev/belay/api/v1alpha1"
)

// cloneArgs returns the runner's arguments for a clone.
func cloneArgs(git v1alpha1.GitSource) []string {
	args := []string{"clone", git.URL, git.Revision}
	if git.Depth > 0 {
		args = append(args, fmt.Sprint("--depth=", git.Depth))
	}
	if !ptr.Deref(git.Submodules, true) {
		args = append(args, "--no-submodules")
	}
	if !ptr.Deref(git.LFS, true) {
		args = append(args, "--no-lfs")
	}
	return args
}
