package merge

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"belay.dev/belay/internal/snapshot"
)

// rules are the .gitignore and .gitattributes files that hold in one folder of a repository.
type rules struct {
	files []placed
	// key differs between any two sets of rules.
	key snapshot.ID
}

// placed is an entry with its path from the top of its repository.
type placed struct {
	at string
	snapshot.Entry
}

type ignoredKey struct {
	rules    snapshot.ID
	at       string
	isFolder bool
}

type convertedKey struct {
	rules, content snapshot.ID
	at             string
}

const attributesFile = ".gitattributes"

// topRules are those that hold before any file's.
func (r *repository) topRules() rules {
	return rules{key: sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", r.dir, r.exclude, r.Exclude, r.poolConfig()))}
}

// within returns the rules for a folder with the given entries, which is directly in the folder that these are for.
func (outer rules) within(at string, entries []snapshot.Entry) rules {
	inner := outer
	for _, name := range []string{attributesFile, ".gitignore"} {
		file := named(entries, name)
		if isFile(file) {
			inner.files = append(slices.Clip(inner.files), placed{path.Join(at, name), file})
			inner.key = sha256.Sum256(fmt.Appendf(nil, "%s %q %s %s", inner.key, at, name, keyOf(file)))
		}
	}
	return inner
}

func (outer rules) hasAttributes() bool {
	return slices.ContainsFunc(outer.files, func(file placed) bool { return file.Name == attributesFile })
}

// gitAmong runs git in a work tree that has only the rules and the given paths. Folders are empty there.
func (r *repository) gitAmong(in rules, paths []placed, c call) (output, error) {
	dir, err := os.MkdirTemp(r.scratch, "tree")
	if err != nil {
		return output{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	for _, e := range slices.Concat(in.files, paths) {
		if isFolder(e.Entry) {
			err = os.MkdirAll(filepath.Join(dir, e.at), 0o700)
		} else {
			err = r.fetch(e.Entry, filepath.Join(dir, e.at))
		}
		if err != nil {
			return output{}, err
		}
	}
	c.args, c.env = append([]string{"-C", dir}, c.args...), []string{"GIT_WORK_TREE=" + dir}
	return r.git(c)
}

// ignoredAmong returns which of the paths in one folder the rules ignore.
func (r *repository) ignoredAmong(in rules, paths []placed) (map[string]bool, error) {
	var folders []placed
	var input strings.Builder
	ignored := map[string]bool{}
	for _, e := range paths {
		answer, known := r.pool.ignored[ignoredKey{in.key, e.at, isFolder(e.Entry)}]
		ignored[e.at] = answer
		if known || len(in.files) == 0 && r.exclude == "" {
			continue
		}
		// The dot keeps a name that starts with a colon from being read as an option of the path.
		input.WriteString("./" + e.at + "\x00")
		if isFolder(e.Entry) {
			folders = append(folders, e)
		}
	}
	if input.Len() == 0 {
		return ignored, nil
	}
	out, err := r.gitAmong(in, folders, call{
		args: []string{"check-ignore", "--no-index", "--stdin", "-z"}, input: input.String(), accepts: foundOrNot,
	})
	for _, at := range out.fields() {
		ignored[strings.TrimPrefix(at, "./")] = true
	}
	for _, e := range paths {
		r.pool.ignored[ignoredKey{in.key, e.at, isFolder(e.Entry)}] = ignored[e.at]
	}
	return ignored, err
}

// ignores reports whether the task's rules ignore a path of the workspace, under which no side tracks anything.
func (r *repository) ignores(workspacePath string, asFolder bool) (bool, error) {
	at := r.inside(workspacePath)
	for _, side := range []gitFolder{r.own, r.head, r.base} {
		item, err := r.trackedAt(side.tree, at)
		if err != nil || item.id != "" {
			return false, err
		}
	}
	in, folder := r.topRules(), ""
	for name := range strings.SplitSeq(at, "/") {
		e, err := r.find(r.roots.own, path.Join(r.dir, folder))
		if err != nil {
			return false, err
		}
		entries, err := r.list(e)
		if err != nil {
			return false, err
		}
		in, folder = in.within(folder, entries), path.Join(folder, name)
	}
	subject := placed{at: at}
	if asFolder {
		subject.Entry = emptyFolder()
	}
	ignored, err := r.ignoredAmong(in, []placed{subject})
	return ignored[at], err
}

// inside returns a path of the workspace as it is from the top of the repository.
func (r *repository) inside(workspacePath string) string {
	if r.dir == "" {
		return workspacePath
	}
	return strings.TrimPrefix(workspacePath, r.dir+"/")
}

// convert adds files of one folder to the pool as "git add" would, and returns the ids of their blobs.
func (r *repository) convert(in rules, files []placed) (map[string]string, error) {
	const filesAtOnce = 200
	ids := map[string]string{}
	var unknown []placed
	for _, file := range files {
		id, known := r.pool.converted[convertedKey{in.key, keyOf(file.Entry), file.at}]
		if !known && in.hasAttributes() {
			unknown = append(unknown, file)
			continue
		}
		if !known {
			var err error
			id, err = r.pool.add("blob", file.Size(), r.open(file.Entry))
			if err != nil {
				return nil, err
			}
		}
		ids[file.at] = id
	}
	for batch := range slices.Chunk(unknown, filesAtOnce) {
		args := []string{"hash-object", "-w", "--"}
		for _, file := range batch {
			args = append(args, file.at)
		}
		out, err := r.gitAmong(in, batch, call{args: args})
		if err != nil {
			return nil, err
		}
		for i, id := range strings.Fields(out.text) {
			ids[batch[i].at] = id
		}
	}
	for _, file := range files {
		r.pool.converted[convertedKey{in.key, keyOf(file.Entry), file.at}] = ids[file.at]
	}
	return ids, nil
}
