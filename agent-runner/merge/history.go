package merge

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"belay.dev/belay/internal/snapshot"
)

// commitResult commits the merged files of a workspace, and returns it with the repository's new Git folder. That is
// the head's, with new objects, refs and index. With conflicts, the commit is left to the task, as git merge would.
func (r *repository) commitResult(root snapshot.Entry) (snapshot.Entry, error) {
	tree, err := r.treeOf(root, tracked{r.base.tree, r.head.tree, r.own.tree})
	if err != nil {
		return root, err
	}
	parents, err := r.parents()
	if err != nil {
		return root, err
	}
	d := gitDraft{r.edit(root), r.gitDir}
	inProgress := len(r.conflicts) > 0 && len(parents) == 2
	tip := parents[0].commit
	switch {
	case inProgress:
		d.putText(d.inside("MERGE_HEAD"), r.own.commit+"\n")
		d.putText(d.inside("MERGE_MSG"), r.mergeTitle()+"\n")
	case len(parents) == 2:
		tip, err = r.commit(tree, []string{r.head.commit, r.own.commit}, r.mergeTitle())
	case tree != parents[0].tree:
		tip, err = r.commit(tree, []string{tip}, r.mergeTitle())
	}
	if err != nil {
		return root, err
	}
	refs, err := r.changedRefs(tip)
	if err != nil {
		return root, err
	}
	for name, id := range refs {
		d.putText(d.inside(name), id+"\n")
	}
	wanted := slices.Collect(maps.Values(refs))
	if inProgress {
		wanted = append(wanted, r.own.commit, tree)
	}
	d.fail(r.touchSources(d.draft, tree))
	d.fail(r.putObjects(d, wanted))
	d.fail(r.putIndex(d, tree, inProgress))
	d.fail(r.putLargeFiles(d))
	d.fail(errors.Join(r.putIfChanged(d, "shallow", r.shallow), r.putIfChanged(d, "info/exclude", r.exclude)))
	return d.store()
}

// gitDraft is a draft of the workspace in which a Git folder is being changed.
type gitDraft struct {
	*draft
	gitDir string
}

func (d gitDraft) inside(name string) string { return path.Join(d.gitDir, name) }

// parents returns the side whose commit the result goes on from, or both.
func (r *repository) parents() ([]gitFolder, error) {
	switch {
	case r.own.commit == "" || r.own.commit == r.base.commit || r.own.commit == r.head.commit:
		return []gitFolder{r.head}, nil
	case r.head.commit == "":
		return []gitFolder{r.own}, nil
	case r.head.commit != r.base.commit:
		return []gitFolder{r.head, r.own}, nil
	case r.own.branch != "" && r.own.branch == r.head.branch:
		// The task may have amended or squashed commits of the branch, which nobody has built on since.
		return []gitFolder{r.own}, nil
	}
	ahead, err := r.isAncestor(r.head.commit, r.own.commit)
	if ahead {
		return []gitFolder{r.own}, nil
	}
	return []gitFolder{r.head, r.own}, err
}

func (r *repository) putIfChanged(d gitDraft, name, text string) error {
	before, err := r.text(r.head.folder, name)
	if text != before {
		d.putText(d.inside(name), text)
	}
	return err
}

// fewObjects are stored loose, as git fetch does, since a pack for each merge would slow git down.
const fewObjects = 100

// putObjects adds the objects that some commits, tags or trees need, and that the head lacks. What the task has
// stashed or abandoned stays behind.
func (r *repository) putObjects(d gitDraft, wanted []string) error {
	wanted = slices.DeleteFunc(wanted, func(id string) bool { return id == "" })
	if len(wanted) == 0 {
		return nil
	}
	for _, id := range append(slices.Collect(maps.Values(r.head.refs)), r.head.commit, r.head.tree) {
		if id != "" {
			wanted = append(wanted, "^"+id)
		}
	}
	dir, err := os.MkdirTemp(r.scratch, "objects")
	if err != nil {
		return err
	}
	packs, loose := filepath.Join(dir, "pack"), filepath.Join(dir, "loose")
	if err := errors.Join(os.Mkdir(packs, 0o700), os.Mkdir(loose, 0o700)); err != nil {
		return err
	}
	out, err := r.git(call{input: strings.Join(wanted, "\n") + "\n",
		args: []string{"pack-objects", "--revs", "--quiet", "--delta-base-offset", filepath.Join(packs, "pack")}})
	if err != nil {
		return err
	}
	pack := filepath.Join(packs, "pack-"+strings.TrimSpace(out.text)+".pack")
	count, err := objectsIn(pack)
	if err != nil || count >= fewObjects {
		d.addLocal(d.inside("objects/pack"), packs)
		return err
	}
	_, err = r.git(call{args: []string{"unpack-objects", "-q"}, inputFile: pack,
		env: []string{"GIT_OBJECT_DIRECTORY=" + loose}})
	d.addLocal(d.inside("objects"), loose)
	return err
}

// objectsIn reads the count from a pack's header, where it follows a signature and a version.
func objectsIn(pack string) (uint32, error) {
	file, err := os.Open(pack)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	var header [12]byte
	_, err = io.ReadFull(file, header[:])
	return binary.BigEndian.Uint32(header[8:]), err
}

// putIndex makes an index of a tree. In a merge that is in progress, it has the three versions of each conflict.
func (r *repository) putIndex(d gitDraft, tree string, inProgress bool) error {
	if tree == r.head.tree && !inProgress && d.at(d.inside("index")) != nil && r.Head != r.Base {
		return nil
	}
	index := filepath.Join(r.scratch, "index")
	env := []string{"GIT_INDEX_FILE=" + index}
	if tree == "" {
		tree = "--empty"
	}
	if err := os.RemoveAll(index); err != nil {
		return err
	}
	if _, err := r.git(call{args: []string{"read-tree", tree}, env: env}); err != nil {
		return err
	}
	if inProgress {
		stages, err := r.stages()
		if err != nil {
			return err
		}
		_, err = r.git(call{args: []string{"update-index", "-z", "--index-info"}, input: stages, env: env})
		if err != nil {
			return err
		}
	}
	d.putLocal(d.inside("index"), index)
	return nil
}

// stages returns the input with which git update-index marks the conflicts as unmerged.
func (r *repository) stages() (string, error) {
	var input strings.Builder
	for _, c := range r.conflicts {
		if r.repositoryOf(c.Path) != r || isFolder(c.sides.own) || absent(c.sides.head) && absent(c.sides.own) {
			continue
		}
		at := r.inside(c.Path)
		var versions []byte
		for i, side := range []gitFolder{r.base, r.head, r.own} {
			version, err := r.trackedAt(side.tree, at)
			if err != nil {
				return "", err
			}
			if version.isBlob() {
				versions = fmt.Appendf(versions, "%s %s %d\t%s\x00", version.mode, version.id, i+1, at)
			}
		}
		if len(versions) > 0 {
			fmt.Fprintf(&input, "0 %s\t%s\x00%s", strings.Repeat("0", len(r.head.commit)), at, versions)
		}
	}
	return input.String(), nil
}

// putLargeFiles adds the LFS objects that the task has made, and those of the files that were committed here.
func (r *repository) putLargeFiles(d gitDraft) error {
	const folder = "lfs/objects"
	if !r.head.usesLFS() && !r.own.usesLFS() {
		return nil
	}
	if !r.head.usesLFS() {
		d.putText(d.inside("config"), r.head.config+"\n"+lfsConfig)
	}
	before, baseErr := r.find(r.base.folder, folder)
	after, ownErr := r.find(r.own.folder, folder)
	if err := errors.Join(baseErr, ownErr); err != nil {
		return err
	}
	err := snapshot.Diff(r.ctx, r.trees, before, after, func(change snapshot.Change) error {
		to := d.inside(path.Join(folder, change.Path))
		if change.After != nil && isFile(*change.After) && d.at(to) == nil {
			d.put(to, *change.After)
		}
		return nil
	})
	d.addLocal(d.inside(folder), filepath.Join(r.pool.dir, folder))
	return err
}
