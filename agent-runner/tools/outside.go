package tools

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// errProcFile keeps the file tools out of /proc. They run in the runner's own process, so they could see
// what is hidden from the agent's programs.
var errProcFile = errors.New("it is a file of the kernel's; use Bash")

// reach is locate for a tool that only reads. Beyond the workspace it finds the task's long outputs, the
// agent's mounts and, where the agent could read it with Bash, any other file. The caller must call leave.
func (f files) reach(path string) (files, string, error) {
	name, err := f.locate(path)
	if err == nil {
		return f, name, nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(f.dir, path)
	}
	if err := f.workspace.Outputs.checkKept(path); err != nil {
		return f, "", err
	}
	for _, dir := range f.workspace.readable() {
		other, err := f.workspace.filesIn(dir)
		if err != nil {
			continue
		}
		other.outside, other.memory = true, &Memory{}
		name, err := other.locate(path)
		if err == nil {
			return other, name, nil
		}
		other.leave()
	}
	allowed := strings.Join(append([]string{f.dir}, f.workspace.Mounts...), " or ")
	return f, "", fmt.Errorf("%s is outside the workspace; use a path under %s", path, allowed)
}

// leave closes what reach has opened.
func (f files) leave() {
	if f.outside {
		_ = f.Close()
	}
}

// readable returns the folders outside the workspace that may be read.
func (w Workspace) readable() []string {
	dirs := slices.Concat(w.Mounts, w.Outputs.folders())
	if w.ReadsAnywhere {
		dirs = append(dirs, "/")
	}
	return dirs
}

// checkNotProc fails for a file or folder of /proc, by whatever name it was opened.
func (f files) checkNotProc(file *os.File) error {
	var system unix.Statfs_t
	if f.outside && unix.Fstatfs(int(file.Fd()), &system) == nil && system.Type == unix.PROC_SUPER_MAGIC {
		return errProcFile
	}
	return nil
}
