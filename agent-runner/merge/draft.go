package merge

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"belay.dev/belay/internal/snapshot"
)

// draft is a stored folder with changes that are not stored yet. After an error it does nothing, and store returns
// that error.
type draft struct {
	trees *trees
	root  *node
	err   error
}

// node is a path of a draft. Its children are nil until something under it is looked at.
type node struct {
	entry    snapshot.Entry
	children map[string]*node
}

func (t *trees) edit(folder snapshot.Entry) *draft {
	return &draft{trees: t, root: &node{entry: folder}}
}

func (d *draft) open(n *node) map[string]*node {
	if n.children != nil {
		return n.children
	}
	entries, err := d.trees.list(n.entry)
	d.fail(err)
	n.children = make(map[string]*node, len(entries))
	for _, e := range entries {
		n.children[e.Name] = &node{entry: e}
	}
	return n.children
}

func (d *draft) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// at returns the node of a path, or nil.
func (d *draft) at(where string) *node {
	n := d.root
	for name := range strings.SplitSeq(where, "/") {
		if n == nil || !isFolder(n.entry) {
			return nil
		}
		n = d.open(n)[name]
	}
	return n
}

// put sets what is at a path, and makes the folders that lead there. The zero Entry removes the path.
func (d *draft) put(where string, e snapshot.Entry) {
	if absent(e) && d.at(where) == nil {
		return
	}
	names := strings.Split(where, "/")
	children := d.open(d.root)
	for _, name := range names[:len(names)-1] {
		if children[name] == nil || !isFolder(children[name].entry) {
			children[name] = &node{entry: emptyFolder()}
		}
		children = d.open(children[name])
	}
	name := names[len(names)-1]
	if absent(e) {
		delete(children, name)
		return
	}
	children[name] = &node{entry: e}
}

func (d *draft) putText(where, text string) {
	file, err := d.trees.newFile([]byte(text))
	d.fail(err)
	d.put(where, file)
}

// putLocal puts in a file from local disk.
func (d *draft) putLocal(where, local string) {
	in, err := os.Open(local)
	if err != nil {
		d.fail(err)
		return
	}
	defer func() { _ = in.Close() }()
	file, err := d.trees.storeFile(in)
	d.fail(err)
	d.put(where, file)
}

// addLocal puts in the files under a local folder that the draft lacks. That folder need not exist.
func (d *draft) addLocal(where, local string) {
	err := filepath.WalkDir(local, func(file string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		to := path.Join(where, strings.TrimPrefix(file, local))
		if d.at(to) == nil {
			d.putLocal(to, file)
		}
		return nil
	})
	if !errors.Is(err, fs.ErrNotExist) {
		d.fail(err)
	}
}

// store returns the folder with its changes.
func (d *draft) store() (snapshot.Entry, error) {
	if d.err != nil {
		return snapshot.Entry{}, d.err
	}
	return d.storeNode(d.root)
}

func (d *draft) storeNode(n *node) (snapshot.Entry, error) {
	if n.children == nil {
		return n.entry, nil
	}
	entries := make([]snapshot.Entry, 0, len(n.children))
	for name, child := range n.children {
		e, err := d.storeNode(child)
		if err != nil {
			return e, err
		}
		e.Name = name
		entries = append(entries, e)
	}
	return d.trees.withEntries(n.entry, entries)
}
