package push

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"belay.dev/belay/internal/snapshot"
)

// This file decides which written files go into the tree, and in what form. Git reads the agents' .gitignore and
// .gitattributes for that. They can only name a filter, and no filter is ever set up or run.

// copyRules puts into the work tree the .gitignore and .gitattributes of each folder above a written file.
func (e *edit) copyRules(ctx context.Context, written map[string]snapshot.Entry) error {
	folders := map[string]bool{".": true}
	for at := range written {
		for folder := path.Dir(at); !folders[folder]; folder = path.Dir(folder) {
			folders[folder] = true
		}
	}
	// The walk enters only these folders, and lists each once.
	return snapshot.Walk(ctx, e.blobs, e.files, func(at string, entry snapshot.Entry) error {
		isRules := entry.Name == ".gitignore" || entry.Name == ".gitattributes"
		switch {
		case entry.Kind == snapshot.Folder && !folders[at]:
			return filepath.SkipDir
		case entry.Kind == snapshot.File && isRules:
			return writeFile(filepath.Join(e.dir, at), e.content(ctx, entry))
		}
		return nil
	})
}

// dropIgnored takes out the files that .gitignore names, unless the base or the head has them.
func (e *edit) dropIgnored(ctx context.Context, written map[string]snapshot.Entry) error {
	var untracked []string
	for _, at := range slices.Sorted(maps.Keys(written)) {
		if e.cloned[at] == (item{}) && e.committed[at] == (item{}) {
			// Git would give a meaning to a colon at the start.
			untracked = append(untracked, "./"+at)
		}
	}
	if len(untracked) == 0 {
		return nil
	}
	check := e.command("check-ignore", "--no-index", "--verbose", "--non-matching", "-z", "--stdin")
	listing, err := e.feed(ctx, joinZeros(untracked), check)
	// For each path, git prints a file, a line, a pattern and the path. It exits with 1 if no pattern fits any.
	const fieldsEach = 4
	fields := splitZeros(listing)
	if len(fields) != fieldsEach*len(untracked) {
		return cmp.Or(err, lasting("git has not said which files are ignored"))
	}
	var ignored []string
	for verdict := range slices.Chunk(fields, fieldsEach) {
		pattern, at := verdict[2], strings.TrimPrefix(verdict[3], "./")
		if pattern != "" && !strings.HasPrefix(pattern, "!") {
			delete(written, at)
			ignored = append(ignored, at)
		}
	}
	if len(ignored) > 0 {
		e.note("left out, as .gitignore asks: %s", someOf(ignored))
	}
	return nil
}

// attributes are those of a path that decide what Git stores for it.
type attributes struct{ filter, text, eol, encoding, ident string }

const unspecified = "unspecified"

// attributesOf asks the work tree's rules or, given the option --cached, the base's.
func (e *edit) attributesOf(ctx context.Context, paths []string, options ...string) (map[string]attributes, error) {
	names := []string{"filter", "text", "eol", "working-tree-encoding", "ident"}
	check := e.command(slices.Concat([]string{"check-attr", "-z", "--stdin"}, options, names)...)
	if len(options) == 0 {
		// Git would look in the index for the rules that the agents have deleted.
		check.Env = []string{"GIT_INDEX_FILE=" + filepath.Join(e.gitDir(), "no-index")}
	}
	listing, err := e.feed(ctx, joinZeros(paths), check)
	if err != nil {
		return nil, err
	}
	// For each path and name, git prints both and the value.
	all := map[string]attributes{}
	for fields := range slices.Chunk(splitZeros(listing), 3*len(names)) {
		all[fields[0]] = attributes{fields[2], fields[5], fields[8], fields[11], fields[14]}
	}
	return all, nil
}

// convertsOnCheckout reports whether a checkout gives other bytes than Git stores, with no filter involved.
func (a attributes) convertsOnCheckout() bool {
	return a.filter == unspecified && (a.eol == "crlf" || a.encoding != unspecified || a.ident == "set")
}

// addFiles stores the written files byte for byte, with two exceptions. A file under the filter lfs becomes a pointer
// to its bytes. And where the base's own rules convert a file on checkout, as to CRLF, it is converted back.
func (e *edit) addFiles(ctx context.Context, written map[string]snapshot.Entry) error {
	paths := slices.Sorted(maps.Keys(written))
	now, err := e.attributesOf(ctx, paths)
	if err != nil {
		return err
	}
	cloned, err := e.attributesOf(ctx, paths, "--cached")
	if err != nil {
		return err
	}
	staging, err := os.MkdirTemp(e.private, "files")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staging) }()

	var plain []string
	var plainFiles strings.Builder
	for i, at := range paths {
		entry, rules := written[at], now[at]
		isFile := entry.Kind == snapshot.File
		staged := filepath.Join(staging, strconv.Itoa(i))
		// Git reads its own files, such as .gitattributes, without filters.
		if isFile && rules.filter == "lfs" && !strings.HasPrefix(entry.Name, ".git") {
			err = e.writePointer(ctx, entry, staged)
		} else {
			err = writeFile(staged, e.content(ctx, entry))
		}
		if err != nil {
			return err
		}
		if !isFile || rules != cloned[at] || !rules.convertsOnCheckout() {
			plain = append(plain, at)
			plainFiles.WriteString(staged + "\n")
			continue
		}
		id, err := e.run(ctx, "hash-object", "-w", "--path="+at, staged)
		if err != nil {
			return err
		}
		e.added[at] = item{mode: entry.GitMode(), id: id}
	}

	ids, err := e.feed(ctx, plainFiles.String(), e.command("hash-object", "-w", "--no-filters", "--stdin-paths"))
	if err != nil {
		return err
	}
	for i, id := range strings.Fields(ids) {
		e.added[plain[i]] = item{mode: written[plain[i]].GitMode(), id: id}
	}
	return nil
}

// someOf names the first of some paths, and counts the others.
func someOf(paths []string) string {
	const longest = 100
	first := strconv.Quote(paths[0][:min(len(paths[0]), longest)])
	if len(paths) == 1 {
		return first
	}
	return first + " and " + strconv.Itoa(len(paths)-1) + " more"
}
