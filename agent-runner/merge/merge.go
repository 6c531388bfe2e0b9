package merge

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/internal/snapshot"
)

// keepPoolsFor is the number of merges after which pools and caches are made anew, since they only grow.
const keepPoolsFor = 200

// Merger makes one merge at a time. What it has fetched and worked out for one makes the next quick.
type Merger struct {
	// Dir is a folder of its own on local disk.
	Dir string
	// Path is the PATH in which git is found. Git gets no other variable of the caller's.
	Path string

	repo   snapshot.Repository
	lists  map[snapshot.ID][]snapshot.Entry
	pools  map[string]*pool
	merges int
}

// Request names the checkpoints of a merge. An empty id stands for an empty folder.
type Request struct {
	Base, Head, Own string
	// Task and Subject go into commit messages.
	Task, Subject string
	// Exclude names the paths that checkpoints leave out. They do not count as deleted.
	Exclude snapshot.Patterns
}

// Result is what a merge has stored.
type Result struct {
	// Files are the new head. With Conflicts they are a copy in which the task can resolve those, whose base is Head.
	Files     string
	Conflicts []Conflict
}

// RefusedError says why files cannot be merged, however often that is tried.
type RefusedError struct{ Why string }

func (e RefusedError) Error() string { return e.Why }

func refuse(format string, args ...any) error { return RefusedError{fmt.Sprintf(format, args...)} }

// Merge returns once its result is durable. It changes no checkpoint, so it can be interrupted and made again.
func (m *Merger) Merge(ctx context.Context, store snapshot.Remote, request Request) (result Result, err error) {
	if m.merges%keepPoolsFor == 0 {
		if err := m.reset(); err != nil {
			return result, err
		}
	}
	m.merges++
	defer func() {
		// A pool may hold half a file now, or the broken objects that were the cause.
		if err != nil {
			m.merges = 0
		}
	}()
	if err := m.repo.Refresh(ctx, store); err != nil {
		return result, err
	}
	scratch, err := os.MkdirTemp(m.Dir, "merge")
	if err != nil {
		return result, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	p := &pass{Request: request, merger: m, scratch: scratch, now: time.Now(), trees: newTrees(ctx, &m.repo, m.lists)}
	defer p.writer.Close()
	p.processes = process.NewGroup(scratch, gitEnv(m.Path, scratch))
	defer p.processes.Close()
	return p.run()
}

func (m *Merger) reset() error {
	m.lists, m.pools = map[snapshot.ID][]snapshot.Entry{}, map[string]*pool{}
	return errors.Join(os.RemoveAll(m.Dir), os.MkdirAll(m.Dir, 0o700))
}

// pass is one merge.
type pass struct {
	Request
	*trees
	merger    *Merger
	scratch   string
	processes *process.Group
	now       time.Time

	// roots are the top folders of the three checkpoints.
	roots sides
	// repositories are those that the task has changed. Each comes before those within it.
	repositories []*repository
	conflicts    []Conflict
}

func (p *pass) run() (result Result, err error) {
	p.roots, err = p.rootsOf(p.Base, p.Head, p.Own)
	if err != nil {
		return result, err
	}
	if err := p.findRepositories("", p.roots); err != nil {
		return result, err
	}
	for _, r := range slices.Backward(p.repositories) {
		if err := r.commitOwnWork(); err != nil {
			return result, r.explain(err)
		}
	}
	root, err := p.mergeFiles()
	if err != nil {
		return result, err
	}
	root, err = p.mergeHistories(root)
	if err != nil {
		return result, err
	}
	slices.SortFunc(p.conflicts, func(a, b Conflict) int { return strings.Compare(a.Path, b.Path) })
	result.Conflicts = p.conflicts
	result.Files, err = p.writer.Commit(root)
	return result, err
}

func (p *pass) mergeFiles() (snapshot.Entry, error) {
	root, err := threeWay{p.trees, p}.folder("", p.roots)
	if err != nil {
		return root, err
	}
	draft := p.edit(root)
	if err := p.followRenames(draft); err != nil {
		return root, err
	}
	if err := p.putAsides(draft); err != nil {
		return root, err
	}
	return draft.store()
}

// mergeHistories gives each repository its new Git folder. A submodule's Git folder is inside its parent's, and the
// parent's commit names the submodule's. So the folders are put in from the outside, and the commits made from within.
func (p *pass) mergeHistories(root snapshot.Entry) (snapshot.Entry, error) {
	draft := p.edit(root)
	var kept []*repository
	for _, r := range p.repositories {
		folder, err := p.find(root, r.dir)
		if err != nil {
			return root, err
		}
		if folder.Kind == snapshot.Folder {
			kept = append(kept, r)
			draft.put(r.gitDir, r.head.folder)
		}
	}
	root, err := draft.store()
	for _, r := range slices.Backward(kept) {
		if err == nil {
			root, err = r.commitResult(root)
			err = r.explain(err)
		}
	}
	return root, err
}
