package merge

import (
	"path"
	"regexp"
	"strings"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// gitFolder is one side's version of a repository's Git folder. The zero value stands for none.
type gitFolder struct {
	folder snapshot.Entry
	config string
	// branch is the full name of the ref that HEAD names, or "" if HEAD is detached.
	branch string
	// commit is HEAD's, or "" before the first. tree is that commit's.
	commit, tree string
	// refs has the branches, tags, notes and remote branches. The stash and replacements are not among them.
	refs map[string]string
}

var (
	objectID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	// keptRef matches the refs that arrive, and badRef what git check-ref-format refuses.
	keptRef = regexp.MustCompile(`^refs/(heads|tags|notes|remotes)/.`)
	badRef  = regexp.MustCompile(`[\x00-\x20\x7f~^:?*[\\]|\.\.|@\{|/[./]|\.lock(/|$)|[./]$`)
)

func validRef(name string) bool { return keptRef.MatchString(name) && !badRef.MatchString(name) }

// gitDirOf returns the path of the Git folder of a repository whose files are in dir, or "" if dir is none. A
// submodule's .git is a file that names it.
func (t *trees) gitDirOf(root snapshot.Entry, dir string) (string, error) {
	at := path.Join(dir, dotGit)
	text, err := t.text(root, at)
	if err != nil {
		return "", err
	}
	if target, isPointer := strings.CutPrefix(strings.TrimSpace(text), "gitdir: "); isPointer {
		at = path.Join(dir, target)
		if path.IsAbs(target) {
			at = strings.TrimPrefix(path.Clean(target), protocol.WorkspaceDir+"/")
		}
	}
	folder, err := t.find(root, at)
	if err != nil {
		return "", err
	}
	entries, err := t.list(folder)
	// A linked worktree has no objects of its own. Its branch arrives with the repository that has them.
	if !isFile(named(entries, "HEAD")) || !isFolder(named(entries, "objects")) || at == "." || path.IsAbs(at) {
		return "", err
	}
	return at, nil
}

func (t *trees) readGitFolder(root snapshot.Entry, gitDir string) (g gitFolder, err error) {
	g.refs = map[string]string{}
	folder, err := t.find(root, gitDir)
	if err != nil {
		return g, err
	}
	head, err := t.text(folder, "HEAD")
	if err != nil || head == "" {
		return g, err
	}
	g.folder = folder
	g.config, err = t.text(folder, "config")
	if err != nil {
		return g, err
	}
	if err := t.readRefs(g); err != nil {
		return g, err
	}
	head = strings.TrimSpace(head)
	branch, symbolic := strings.CutPrefix(head, "ref: ")
	switch {
	case symbolic && validRef(branch):
		g.branch, g.commit = branch, g.refs[branch]
	case objectID.MatchString(head):
		g.commit = head
	case branch == "refs/heads/.invalid":
		return g, refuse("%q keeps its refs in the reftable format; use git init --ref-format=files", gitDir)
	default:
		return g, refuse("HEAD in %q names no branch and no commit", gitDir)
	}
	return g, nil
}

func (t *trees) readRefs(g gitFolder) error {
	packed, err := t.text(g.folder, "packed-refs")
	if err != nil {
		return err
	}
	for line := range strings.Lines(packed) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		g.addRef(name, id)
	}
	return t.readLooseRefs(g, "refs")
}

func (t *trees) readLooseRefs(g gitFolder, at string) error {
	e, err := t.find(g.folder, at)
	if err != nil {
		return err
	}
	if isFile(e) {
		id, err := t.text(g.folder, at)
		g.addRef(at, strings.TrimSpace(id))
		return err
	}
	entries, err := t.list(e)
	if err != nil {
		return err
	}
	for _, child := range entries {
		if err := t.readLooseRefs(g, at+"/"+child.Name); err != nil {
			return err
		}
	}
	return nil
}

func (g gitFolder) addRef(name, id string) {
	if validRef(name) && objectID.MatchString(id) {
		g.refs[name] = id
	}
}

var sha256Format = regexp.MustCompile(`(?im)^\s*objectformat\s*=\s*sha256`)

func (g gitFolder) usesSHA256() bool { return sha256Format.MatchString(g.config) }

func (g gitFolder) usesLFS() bool { return strings.Contains(g.config, `[filter "lfs"]`) }
