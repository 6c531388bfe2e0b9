package merge

import (
	"io"
	"path"
	"strings"

	"belay.dev/belay/internal/snapshot"
)

// This file does for stored files what "git add --all" and "git write-tree" do for those on disk. It looks only at the
// folders that it has not seen in an earlier merge.

// tracked has the trees that three commits have for one folder. A file that .gitignore names is in the new tree if it
// is tracked, and it is tracked as in the head unless the task has changed that.
type tracked struct{ base, head, own string }

type builtKey struct {
	at             string
	content, rules snapshot.ID
	tracked        tracked
}

// treeOf returns the Git tree of the repository's files in a workspace, or "" if that is empty.
func (r *repository) treeOf(root snapshot.Entry, known tracked) (string, error) {
	folder, err := r.find(root, r.dir)
	if err != nil {
		return "", err
	}
	id, err := r.tree(root, placed{"", folder}, r.topRules(), known)
	if id == "" && len(r.pool.trees[known.own]) == 0 {
		id = known.own // That may be the id of the empty tree.
	}
	return id, err
}

func (r *repository) tree(root snapshot.Entry, folder placed, outer rules, known tracked) (string, error) {
	key := builtKey{folder.at, keyOf(folder.Entry), outer.key, known}
	if id, found := r.pool.built[key]; found {
		return id, nil
	}
	gitlinks := r.gitlinks
	entries, err := r.list(folder.Entry)
	if err != nil {
		return "", err
	}
	b := &builder{repository: r, root: root, at: folder.at, rules: outer.within(folder.at, entries), tree: gitTree{}}
	for i, id := range []string{known.base, known.head, known.own} {
		b.before[i], err = r.readTree(id)
		if err != nil {
			return "", err
		}
	}
	if err := b.addAll(entries); err != nil {
		return "", err
	}
	id, err := r.writeTree(b.tree, known)
	// A submodule's commit can change while its folder stays the same.
	if err == nil && gitlinks == r.gitlinks {
		r.pool.built[key] = id
	}
	return id, err
}

// builder makes the tree of one folder.
type builder struct {
	*repository
	root  snapshot.Entry
	at    string
	rules rules
	// before has the folder's tree in the base's commit, the head's and the task's.
	before [3]gitTree
	tree   gitTree
	// changed are the files whose blobs are not known yet.
	changed []placed
}

// previous returns what the commits have under a name: the task's entry if it has changed that, or else the head's.
func (b *builder) previous(name string) item {
	base, head, own := b.before[0][name], b.before[1][name], b.before[2][name]
	if own != base {
		return own
	}
	return head
}

func (b *builder) subtrees(name string) tracked {
	return tracked{b.before[0][name].subtree(), b.before[1][name].subtree(), b.before[2][name].subtree()}
}

func (b *builder) tracks(e snapshot.Entry) bool {
	if isFolder(e) {
		return b.subtrees(e.Name) != tracked{} || b.previous(e.Name).mode == modeGitlink
	}
	return b.previous(e.Name).isBlob()
}

func (b *builder) addAll(entries []snapshot.Entry) error {
	var candidates, untracked []placed
	for _, e := range entries {
		if strings.EqualFold(e.Name, dotGit) || e.Kind == snapshot.Skipped {
			continue
		}
		candidate := placed{path.Join(b.at, e.Name), e}
		candidates = append(candidates, candidate)
		if !b.tracks(e) {
			untracked = append(untracked, candidate)
		}
	}
	ignored, err := b.ignoredAmong(b.rules, untracked)
	if err != nil {
		return err
	}
	for _, e := range candidates {
		if ignored[e.at] {
			continue
		}
		if err := b.add(e); err != nil {
			return err
		}
	}
	ids, err := b.convert(b.rules, b.changed)
	for _, file := range b.changed {
		b.tree[file.Name] = item{modeOf(file.Entry), ids[file.at]}
	}
	b.keepLeftOut(entries)
	return err
}

// keepLeftOut keeps what is tracked at the paths that checkpoints leave out.
func (b *builder) keepLeftOut(entries []snapshot.Entry) {
	for _, tree := range b.before[1:] {
		for name := range tree {
			e := named(entries, name)
			if !absent(known(e)) {
				continue
			}
			previous := b.previous(name)
			excluded := b.Exclude.Excludes(path.Join(b.dir, b.at, name), !previous.isBlob())
			if previous.id != "" && (excluded || e.Kind == snapshot.Skipped) {
				b.tree[name] = previous
			}
		}
	}
}

func modeOf(file snapshot.Entry) string {
	if file.Mode&0o100 != 0 {
		return modeExecutable
	}
	return modeFile
}

func (b *builder) add(e placed) error {
	switch e.Kind {
	case snapshot.Folder:
		return b.addFolder(e)
	case snapshot.Link:
		id, err := b.pool.addBytes("blob", []byte(e.Target))
		b.tree[e.Name] = item{modeLink, id}
		return err
	}
	id, err := b.blobID(e.Entry)
	if id == b.before[1][e.Name].id || id == b.before[2][e.Name].id {
		b.tree[e.Name] = item{modeOf(e.Entry), id}
	} else {
		b.changed = append(b.changed, e)
	}
	return err
}

// blobID returns the id that a file has in Git if no attribute converts it.
func (b *builder) blobID(file snapshot.Entry) (string, error) {
	key := keyOf(file)
	if id, found := b.pool.blobs[key]; found {
		return id, nil
	}
	id, err := b.pool.hash("blob", file.Size(), b.open(file), io.Discard)
	if err == nil {
		b.pool.blobs[key] = id
	}
	return id, err
}

func (b *builder) addFolder(e placed) error {
	previous := b.previous(e.Name)
	if previous.mode != modeTree {
		commit, err := b.nestedCommit(e)
		if err != nil {
			return err
		}
		// A submodule that is not checked out is an empty folder.
		if commit == "" && previous.mode == modeGitlink && len(e.Chunks) == 0 {
			commit = previous.id
		}
		if commit != "" {
			b.tree[e.Name] = item{modeGitlink, commit}
			return nil
		}
	}
	id, err := b.repository.tree(b.root, e, b.rules, b.subtrees(e.Name))
	if id != "" {
		b.tree[e.Name] = item{modeTree, id}
	}
	return err
}

// nestedCommit returns the commit of the repository that a folder is, or "".
func (b *builder) nestedCommit(folder placed) (string, error) {
	dir := path.Join(b.dir, folder.at)
	gitDir, err := b.gitDirOf(b.root, dir)
	if err != nil || gitDir == "" {
		return "", err
	}
	b.gitlinks++
	// The task's uncommitted work in there has a commit that its own checkpoint does not know of.
	for _, nested := range b.repositories {
		if nested.dir == dir && same(b.root, b.roots.own) {
			return nested.own.commit, nil
		}
	}
	nested, err := b.readGitFolder(b.root, gitDir)
	return nested.commit, err
}
