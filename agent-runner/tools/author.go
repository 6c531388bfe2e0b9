package tools

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// authorAttribute is the extended attribute in which Write and Edit leave an author, with a space
// between its fields. It adds no file to the workspace, and Git does not see it.
const authorAttribute = "user.belay.author"

// author says which task last changed a file with a file tool, and which version that made.
type author struct{ scope, task, version string }

// sign names the task as the author of a new file. A volume that refuses is no reason to fail the call.
func (m *Memory) sign(file *os.File, content string) {
	if m.Lineage != nil {
		value := strings.Join([]string{m.Scope, m.Lineage.Self, versionOf(content)}, " ")
		_ = unix.Fsetxattr(int(file.Fd()), authorAttribute, []byte(value), 0)
	}
}

// author is zero for a file that no file tool has written, and on a volume without extended attributes.
func (o *original) author() author {
	if o.file == nil {
		return author{}
	}
	value := make([]byte, 256)
	size, err := unix.Fgetxattr(int(o.file.Fd()), authorAttribute, value)
	if err != nil {
		return author{}
	}
	fields := strings.Split(string(value[:size]), " ")
	if len(fields) != 3 {
		return author{}
	}
	return author{scope: fields[0], task: fields[1], version: fields[2]}
}

func (m *Memory) isSibling(a author) bool {
	l := m.Lineage
	return l != nil && a.task != "" && a.scope == m.Scope && a.task != l.Self && !slices.Contains(l.Tasks, a.task)
}

// leftBySibling reports whether a sibling made the last change to a file.
//
// A program names no author. Its change counts as a sibling's if only siblings were at work at the time.
// That compares the volume's clock with the manager's, which is why an author comes first.
func (m *Memory) leftBySibling(file *original) bool {
	if m.Lineage == nil || !file.exists() {
		return false
	}
	last := file.author()
	if last.version == file.version() {
		return m.isSibling(last)
	}
	return m.Lineage.SiblingsWorked.Contain(file.changed()) && !m.Lineage.Worked.Contain(file.changed())
}
