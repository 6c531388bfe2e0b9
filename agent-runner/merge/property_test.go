package merge_test

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"belay.dev/belay/agent-runner/merge"
)

// team plays tasks that change copies of one workspace at random. Every line that it writes is unlike all others, so
// the files on disk show where each change has gone.
type team struct {
	*world
	t       *rapid.T
	withGit bool
	serial  int
	// heads are all that there have been, and idle the Pods that keep the files of an earlier task.
	heads   []string
	idle    []*pod
	running []*coder
	// viewer is for looking at the head.
	viewer *pod
}

// coder is a running task.
type coder struct {
	*pod
	began map[string]file
	// commits and branches are those that it has made.
	commits, branches []string
}

// The paths are few, so that tasks meet. Some are files at one time and folders at another.
var paths = []string{"a", "b", "c", "d/a", "d/b", "d/e/a", "a/in", "b/in", "d", "f g", "new"}

func (m *team) token() string {
	m.serial++
	return fmt.Sprintf("line %d of its own", m.serial)
}

func (m *team) text() (text string) {
	for range 12 {
		text += m.token() + "\n"
	}
	return text
}

// makeRoom removes what is at a path, and any file that is where one of its folders must be.
func (c *coder) makeRoom(path string) string {
	local := c.dir
	for name := range strings.SplitSeq(path, "/") {
		if info, err := os.Lstat(local); err != nil || !info.IsDir() {
			c.Expect(os.RemoveAll(local)).To(Succeed())
			c.Expect(os.Mkdir(local, 0o755)).To(Succeed())
		}
		local = filepath.Join(local, name)
	}
	c.Expect(os.RemoveAll(local)).To(Succeed())
	return local
}

func (c *coder) put(path string, f file) {
	local := c.makeRoom(path)
	if f.mode.Type() == fs.ModeSymlink {
		c.Expect(os.Symlink(f.content, local)).To(Succeed())
		return
	}
	c.Expect(os.WriteFile(local, []byte(f.content), 0o600)).To(Succeed())
	c.Expect(os.Chmod(local, f.mode)).To(Succeed())
}

func (m *team) change(c *coder) {
	files := c.onDisk()
	path := rapid.SampledFrom(paths).Draw(m.t, "path")
	existing := rapid.SampledFrom(append(slices.Sorted(maps.Keys(files)), path)).Draw(m.t, "existing")
	old := files[existing]
	kinds := []string{"edit", "edit", "edit", "rename", "rename", "delete", "mode", "write", "link", "binary", "move folder", "git"}
	switch kind := rapid.SampledFrom(kinds).Draw(m.t, "change"); {
	case kind == "edit" && old.mode.IsRegular() && old != file{}:
		lines := strings.SplitAfter(old.content, "\n")
		lines[rapid.IntRange(0, len(lines)-1).Draw(m.t, "line")] = m.token() + "\n"
		c.put(existing, file{old.mode, strings.Join(lines, "")})
	case kind == "rename" && old != file{}:
		c.makeRoom(existing)
		c.put(path, old)
	case kind == "delete":
		c.makeRoom(path)
	case kind == "mode" && old.mode.IsRegular() && old != file{}:
		c.put(existing, file{old.mode ^ rapid.SampledFrom([]fs.FileMode{0o111, 0o044}).Draw(m.t, "bits"), old.content})
	case kind == "link":
		c.put(path, file{fs.ModeSymlink, m.token()})
	case kind == "binary":
		c.put(path, file{0o644, "\x00\n" + m.text()})
	case kind == "move folder":
		c.sh(`if test -d d; then rm -rf new; mv d new; fi`)
	case kind == "git" && m.withGit:
		m.useGit(c)
	default:
		c.put(path, file{0o644, m.text()})
	}
}

func (m *team) useGit(c *coder) {
	m.serial++
	switch rapid.IntRange(0, 3).Draw(m.t, "git") {
	case 0:
		c.sh(`git add -A`)
	case 1:
		c.branches = append(c.branches, fmt.Sprint("branch-", m.serial))
		c.sh(`git checkout -qb ` + c.branches[len(c.branches)-1])
	default:
		c.commits = append(c.commits, c.sh(fmt.Sprintf(`git add -A; git commit -q --allow-empty -m %d; git rev-parse HEAD`, m.serial)))
	}
}

func (m *team) takePod() *pod {
	if len(m.idle) == 0 {
		return m.newPod()
	}
	p := m.idle[0]
	m.idle = m.idle[1:]
	return p
}

func (m *team) startTask() {
	c := &coder{pod: m.takePod()}
	c.base = m.head
	c.checkOut(m.head)
	c.began = c.onDisk()
	for range rapid.IntRange(1, 4).Draw(m.t, "changes") {
		m.change(c)
	}
	m.running = append(m.running, c)
}

// kill has a task lose the changes after a checkpoint, and go on from that in another Pod.
func (m *team) kill(c *coder) {
	saved, files, lost := c.save(), c.onDisk(), &coder{pod: c.pod}
	m.change(lost)
	c.pod = m.takePod()
	c.base = lost.base
	c.checkOut(saved)
	m.Expect(c.onDisk()).To(Equal(files))
	m.idle = append(m.idle, lost.pod)
}

// mergeDespiteKills may have the merge cut short first. The next try is in the same Pod or in a new one.
func (m *team) mergeDespiteKills(c *coder) merge.Result {
	request := merge.Request{Base: c.base, Head: m.head, Own: c.save(), Task: "coder"}
	m.store.killAt = max(0, rapid.IntRange(-8, 5).Draw(m.t, "kill the merge at"))
	result, err := m.merger.Merge(context.Background(), m.store, request)
	m.store.killAt = 0
	if err != nil {
		m.Expect(err).To(MatchError(errKilled))
		if rapid.Bool().Draw(m.t, "new Pod") {
			m.replaceMerger()
		}
		result, err = m.merger.Merge(context.Background(), m.store, request)
	}
	m.Expect(err).NotTo(HaveOccurred())
	return result
}

func (m *team) finishTask(c *coder) {
	m.viewer.checkOut(m.head)
	before := outcome{base: c.began, head: m.viewer.onDisk(), own: c.onDisk()}
	ancestors := c.commits
	if m.withGit {
		ancestors = append(ancestors, m.viewer.sh(`git rev-parse HEAD`))
	}
	result := m.mergeDespiteKills(c)
	c.take(result)
	before.check(m, c.onDisk(), result.Conflicts)
	if len(result.Conflicts) > 0 {
		m.resolve(c, before.head)
		return
	}

	m.heads, m.idle = append(m.heads, m.head), append(m.idle, c.pod)
	m.running = slices.DeleteFunc(m.running, func(other *coder) bool { return other == c })
	if m.withGit {
		c.expectCleanGit()
		c.sh(fmt.Sprintf(`test $(git branch --show-current) = main
			for commit in %s; do git merge-base --is-ancestor $commit HEAD; done`, strings.Join(append(ancestors, c.branches...), " ")))
	}
}

// resolve writes each file with markers anew, and gives what was put aside a plain name.
func (m *team) resolve(c *coder, head map[string]file) {
	files := c.onDisk()
	for _, path := range c.unresolved() {
		f := files[path]
		if strings.Contains(path, "~") {
			c.makeRoom(path)
			m.serial++
			path = fmt.Sprint("kept-", m.serial)
		}
		if f.isRegular() {
			f.content = m.text()
		}
		c.put(path, f)
	}
	m.Expect(c.unresolved()).To(BeEmpty())
	c.began = head
}

// outcome has the files that went into a merge.
type outcome struct{ base, head, own map[string]file }

func (o outcome) contested(path string) bool {
	return o.head[path] != o.base[path] && o.own[path] != o.base[path] && o.head[path] != o.own[path]
}

// check holds that every change is in the result or was reported as a conflict, and that nothing else has changed.
func (o outcome) check(m *team, result map[string]file, conflicts []merge.Conflict) {
	reported := func(path string) bool {
		return slices.ContainsFunc(conflicts, func(c merge.Conflict) bool {
			return path == c.Path || strings.HasPrefix(path, c.Path+"~")
		})
	}
	all := map[string]file{}
	var everything string
	for _, files := range []map[string]file{o.base, o.head, o.own, result} {
		maps.Copy(all, files)
	}
	for _, f := range result {
		everything += f.content + "\n"
	}
	for _, c := range conflicts {
		m.Expect(o.mayConflict(c.Path)).To(BeTrue(), "%s is no conflict", c.Path)
	}
	for path := range all {
		base, head, own := o.base[path], o.head[path], o.own[path]
		// Even a conflict has each side's new lines at hand.
		for _, line := range slices.Concat(newLines(base, head), newLines(base, own)) {
			if !o.movedAndEdited(line) {
				m.Expect(everything).To(ContainSubstring(line), "a line of %s is lost", path)
			}
		}
		switch {
		case reported(path):
		case o.contested(path) && (head == file{} || own == file{}):
			m.Expect(result).NotTo(HaveKey(path), "a deletion was passed over")
		case o.contested(path):
			o.checkBoth(m, path, result[path])
		case o.mayBeRenamed(path):
			m.Expect(result).To(HaveKey(path))
		case own == base:
			m.Expect(result[path]).To(Equal(head), path)
		default:
			m.Expect(result[path]).To(Equal(own), path)
		}
	}
}

func (o outcome) checkBoth(m *team, path string, result file) {
	base := o.base[path]
	for _, side := range []file{o.head[path], o.own[path]} {
		for _, added := range newLines(base, side) {
			m.Expect(result.content).To(ContainSubstring(added), path)
		}
		for _, removed := range newLines(side, base) {
			m.Expect(result.content).NotTo(ContainSubstring(removed), path)
		}
		changedBits := (base.mode ^ side.mode).Perm()
		if base.mode.IsRegular() {
			m.Expect(result.mode&changedBits).To(Equal(side.mode&changedBits), path)
		}
	}
}

// newLines returns the lines that one version has and an earlier one lacks.
func newLines(before, after file) []string {
	return slices.DeleteFunc(strings.Split(after.content, "\n"), func(line string) bool {
		return !strings.HasPrefix(line, "line") || strings.Contains(before.content, line)
	})
}

// movedAndEdited reports whether a line is one of the base's that a side has taken out. The other may have moved it.
func (o outcome) movedAndEdited(line string) bool {
	for path, f := range o.base {
		if strings.Contains(f.content, line) && o.contested(path) {
			return true
		}
	}
	return false
}

// mayBeRenamed reports whether one side has added a path with lines of a file that it has deleted and the other has
// changed.
func (o outcome) mayBeRenamed(path string) bool {
	for from, old := range o.base {
		for _, side := range []map[string]file{o.head, o.own} {
			shares := len(newLines(old, side[path])) < len(newLines(file{}, side[path]))
			if shares && o.contested(from) && side[from] == (file{}) && !o.base[path].isRegular() {
				return true
			}
		}
	}
	return false
}

func (f file) isRegular() bool { return f != file{} && f.mode.IsRegular() }

// mayConflict reports whether the sides have both changed a path, or one has a file where the other may have a folder.
func (o outcome) mayConflict(path string) bool {
	onlyOneHasFile := (o.head[path] == file{}) != (o.own[path] == file{})
	return o.contested(path) || o.mayBeRenamed(path) || onlyOneHasFile && slices.Contains([]string{"a", "b", "d", "new", "new/a", "new/b", "new/e"}, path)
}

func (m *team) play() {
	first := &coder{pod: m.newPod()}
	for _, path := range paths[:6] {
		first.put(path, file{0o644, m.text()})
	}
	if m.withGit {
		first.sh("true" + committed)
	}
	m.head = first.save()
	m.heads, m.viewer = []string{m.head}, first.pod
	for range rapid.IntRange(2, 3).Draw(m.t, "tasks") {
		m.startTask()
	}
	for step := 0; len(m.running) > 0; step++ {
		c := m.running[rapid.IntRange(0, len(m.running)-1).Draw(m.t, "task")]
		switch act := rapid.IntRange(0, 9).Draw(m.t, "act"); {
		case step > 8 || act < 6:
			m.finishTask(c)
		case act == 6:
			m.startTask()
		case act == 7:
			m.change(c)
		case act == 8:
			m.kill(c)
		default:
			// A rewind goes back to an earlier head, and runs the tasks again from there.
			kept := rapid.IntRange(1, len(m.heads)).Draw(m.t, "heads kept")
			m.heads, m.head, m.running = m.heads[:kept], m.heads[kept-1], nil
			m.startTask()
			m.startTask()
		}
	}
}

var _ = DescribeTable("Of random parallel changes, each is in the result or was reported as a conflict", func(withGit bool) {
	dir := GinkgoT().TempDir()
	rapid.Check(GinkgoTB(), func(t *rapid.T) {
		m := &team{world: newWorld(NewWithT(t), dir), t: t, withGit: withGit}
		m.dir = m.tempDir()
		defer func() { _ = os.RemoveAll(m.dir) }()
		m.play()
	})
}, Entry("without Git", false), Entry("in a repository", true))
