package merge

import (
	"encoding/hex"
	"maps"
	"path"
	"slices"
	"strings"
)

// The modes that a Git tree's entries have.
const (
	modeFile       = "100644"
	modeExecutable = "100755"
	modeLink       = "120000"
	modeTree       = "40000"
	modeGitlink    = "160000"
)

// gitTree is the entries of a Git tree, by name.
type gitTree map[string]item

// item is an entry of a Git tree. The zero value stands for none.
type item struct{ mode, id string }

// subtree returns the id of the tree that the item is, or "".
func (i item) subtree() string {
	if i.mode == modeTree {
		return i.id
	}
	return ""
}

func (i item) isBlob() bool { return i.id != "" && i.mode != modeTree && i.mode != modeGitlink }

// readTree returns a tree, and reads all those under it on the way. The id "" is that of an empty tree.
func (r *repository) readTree(id string) (gitTree, error) {
	if tree, known := r.pool.trees[id]; known || id == "" {
		return tree, nil
	}
	out, err := r.git(call{args: []string{"ls-tree", "-r", "-t", "-z", "--full-tree", id}})
	if err != nil {
		return nil, err
	}
	// unread has the trees that are new to the pool, by their paths.
	unread := map[string]gitTree{"": {}}
	r.pool.trees[id] = unread[""]
	for _, line := range out.fields() {
		description, at, _ := strings.Cut(line, "\t")
		folder, name := path.Split(at)
		parent := unread[folder]
		if parent == nil {
			continue
		}
		words := strings.Fields(strings.Clone(description))
		entry := item{mode: strings.TrimPrefix(words[0], "0"), id: words[2]}
		parent[strings.Clone(name)] = entry
		if _, known := r.pool.trees[entry.id]; entry.mode == modeTree && !known {
			unread[at+"/"] = gitTree{}
			r.pool.trees[entry.id] = unread[at+"/"]
		}
	}
	return r.pool.trees[id], nil
}

// trackedAt returns the entry at a path under a tree.
func (r *repository) trackedAt(id, at string) (item, error) {
	found := item{mode: modeTree, id: id}
	for name := range strings.SplitSeq(at, "/") {
		tree, err := r.readTree(found.subtree())
		if err != nil {
			return item{}, err
		}
		found = tree[name]
	}
	return found, nil
}

// writeTree adds a tree to the pool. It returns "" for an empty one, which no other tree may name.
func (r *repository) writeTree(tree gitTree, known tracked) (string, error) {
	if len(tree) == 0 {
		return "", nil
	}
	for _, id := range []string{known.own, known.head} {
		if maps.Equal(tree, r.pool.trees[id]) {
			return id, nil
		}
	}
	// Git sorts a folder as if its name ended in a slash.
	sortKey := func(name string) string {
		if tree[name].mode == modeTree {
			return name + "/"
		}
		return name
	}
	var content []byte
	inOrder := func(a, b string) int { return strings.Compare(sortKey(a), sortKey(b)) }
	for _, name := range slices.SortedFunc(maps.Keys(tree), inOrder) {
		id, err := hex.DecodeString(tree[name].id)
		if err != nil {
			return "", err
		}
		content = append(append(content, tree[name].mode+" "+name+"\x00"...), id...)
	}
	id, err := r.pool.addBytes("tree", content)
	r.pool.trees[id] = tree
	return id, err
}

func (r *repository) orEmptyTree(id string) (string, error) {
	if id != "" {
		return id, nil
	}
	return r.pool.addBytes("tree", nil)
}
