package push

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A diff shows only the result, and the agents' commits may have much else: a key that was committed and taken back,
// a CI job, an excluded path or a file of "run --file". This file finds that, so that such commits stay behind.

const (
	// mostDrafts and largestDraft bound the earlier versions of files that are compared line by line.
	mostDrafts   = 1000
	largestDraft = 8 << 20
)

// version is what a commit has put at a path.
type version struct {
	item
	at string
}

// outcome is the files of the base and of the tree that is pushed.
type outcome struct {
	cloned, pushed map[string]item
	// objects has the ids of both.
	objects map[string]bool
}

// beyondResult says what the agents' commits have that must not reach the server with a tree. It returns "" if
// they have nothing of the kind.
func (r *repository) beyondResult(ctx context.Context, tree string) (string, error) {
	result, err := r.outcomeOf(ctx, tree)
	if err != nil {
		return "", err
	}
	versions, err := r.committedVersions(ctx)
	if err != nil {
		return "", err
	}
	var drafts []version
	for _, v := range versions {
		switch {
		case ciPath.MatchString(v.at) && !r.wanted.AllowCIChanges && v.item != result.cloned[v.at]:
			return "a change to the CI file " + someOf([]string{v.at}), nil
		case result.objects[v.id]:
		case result.cloned[v.at] == result.pushed[v.at]:
			return "a change to " + someOf([]string{v.at}) + " that is not in the result", nil
		case r.wanted.Approved:
			drafts = append(drafts, v)
		}
	}
	if len(drafts) > mostDrafts {
		return fmt.Sprintf("over %d earlier versions of files", mostDrafts), nil
	}
	for _, draft := range drafts {
		shown, err := r.hasOnlyLinesOf(ctx, draft.item, result.cloned[draft.at], result.pushed[draft.at])
		if err != nil || !shown {
			return "a version of " + someOf([]string{draft.at}) + " that was not approved", err
		}
	}
	return "", nil
}

func (r *repository) outcomeOf(ctx context.Context, tree string) (result outcome, err error) {
	result.cloned, err = r.itemsOf(ctx, r.base)
	if err != nil {
		return result, err
	}
	result.pushed, err = r.itemsOf(ctx, tree)
	result.objects = map[string]bool{}
	for _, items := range []map[string]item{result.cloned, result.pushed} {
		for _, found := range items {
			result.objects[found.id] = true
		}
	}
	return result, err
}

// committedVersions returns each version that a commit since the base has, and one of its parents has not.
func (r *repository) committedVersions(ctx context.Context) (versions []version, err error) {
	args := []string{"rev-list", r.head}
	if r.base != "" {
		args = append(args, "^"+r.base)
	}
	commits, err := r.run(ctx, args...)
	if err != nil {
		return nil, err
	}
	listing, err := r.feed(ctx, commits+"\n", r.command("diff-tree", "--stdin", "-r", "-m", "--root", "-z",
		"--no-commit-id", "--no-renames", "--ignore-submodules=none", "--diff-filter=d"))
	if err != nil {
		return nil, err
	}
	seen := map[version]bool{}
	// For each change, git prints the two modes, the two ids and a letter, and then the path.
	for change := range slices.Chunk(splitZeros(listing), 2) {
		fields := strings.Fields(change[0])
		v := version{item{mode: fields[1], id: fields[3]}, change[1]}
		if !seen[v] {
			seen[v], versions = true, append(versions, v)
		}
	}
	return versions, nil
}

// hasOnlyLinesOf reports whether each line of a file is in one of some others. That is so for what a task has
// committed before it, or another task, added more to the file.
func (r *repository) hasOnlyLinesOf(ctx context.Context, file item, others ...item) (bool, error) {
	known := map[string]bool{}
	for _, other := range others {
		text, _, err := r.textOf(ctx, other)
		if err != nil {
			return false, err
		}
		for line := range strings.Lines(text) {
			known[strings.TrimSuffix(line, "\n")] = true
		}
	}
	text, isText, err := r.textOf(ctx, file)
	for line := range strings.Lines(text) {
		if !known[strings.TrimSuffix(line, "\n")] {
			return false, nil
		}
	}
	return isText, err
}

// textOf returns the content of a file or a link, unless that is too large to compare.
func (r *repository) textOf(ctx context.Context, file item) (text string, isText bool, err error) {
	if file.id == "" || file.mode == submoduleMode {
		return "", false, nil
	}
	printed, err := r.run(ctx, "cat-file", "-s", file.id)
	if err != nil {
		return "", false, err
	}
	size, err := strconv.Atoi(printed)
	if err != nil || size > largestDraft {
		return "", false, err
	}
	text, err = r.run(ctx, "cat-file", "blob", file.id)
	return text, true, err
}
