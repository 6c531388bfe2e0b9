package push

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/internal/snapshot"
)

// repository is a fresh one, which stands for the workspace's or for one of its submodules.
type repository struct {
	*task
	// path is where it is in the workspace, and "" for the workspace's own.
	path string
	// dir is its work tree, which gets only the files that hold rules, such as .gitignore.
	dir string
	// clonedGitDir and agentsGitDir are its stored Git folders from before and after the work. Either may be zero.
	clonedGitDir, agentsGitDir snapshot.Entry
	// base is the commit that was cloned, and branch the one that it was on. Both may be "".
	base, branch string
	// head is the commit that the agents have left it on, or "" if that cannot be read.
	head string
	// usesLFS is true once there may be LFS files to upload.
	usesLFS bool
}

// openRepository makes a repository with the cloned history and the agents' commits.
func (t *task) openRepository(ctx context.Context, at string) (r *repository, err error) {
	r = &repository{task: t, path: at}
	r.clonedGitDir, err = t.findGitDir(ctx, t.before, at)
	if err != nil {
		return nil, err
	}
	if at == "" && r.clonedGitDir.Kind != snapshot.Folder {
		return nil, lasting("the stored files have no .git; workspace.exclude must not leave it out")
	}
	r.agentsGitDir, err = t.findGitDir(ctx, t.after, at)
	if err != nil {
		return nil, err
	}
	r.base, r.branch, err = t.readHead(ctx, r.clonedGitDir)
	if err != nil {
		return nil, err
	}
	r.head, _, err = t.readHead(ctx, r.agentsGitDir)
	if err != nil {
		return nil, err
	}

	r.dir, err = r.initialize(ctx)
	if err != nil {
		return nil, err
	}
	if err := t.copyObjects(ctx, snapshot.Entry{}, r.clonedGitDir, r.gitDir()); err != nil {
		return nil, err
	}
	return r, r.fetchHead(ctx)
}

func (r *repository) gitDir() string { return filepath.Join(r.dir, ".git") }

// initialize makes an empty repository that names its objects as this one does, and returns its work tree.
func (r *repository) initialize(ctx context.Context) (string, error) {
	dir, err := os.MkdirTemp(r.private, "repository")
	if err != nil {
		return "", err
	}
	format := "sha1"
	if len(cmp.Or(r.base, r.head)) == 2*sha256.Size {
		format = "sha256"
	}
	args := []string{"init", "--quiet", "--template=", "--initial-branch=unborn", "--object-format=" + format, dir}
	return dir, r.git.Local(ctx, process.Command{Args: args})
}

// fetchHead brings in the agents' commits. Git believes that a file among its objects holds what its name says, so
// theirs go to a repository aside. A fetch from there works out each object's name anew.
func (r *repository) fetchHead(ctx context.Context) error {
	if r.head == "" || r.head == r.base {
		return nil
	}
	aside, err := r.initialize(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(aside) }()
	asideGitDir := filepath.Join(aside, ".git")
	if err := r.copyObjects(ctx, r.clonedGitDir, r.agentsGitDir, asideGitDir); err != nil {
		return err
	}
	files := map[string]string{"objects/info/alternates": filepath.Join(r.gitDir(), "objects"), "refs/heads/work": r.head}
	for name, line := range files {
		if err := writeFile(filepath.Join(asideGitDir, name), strings.NewReader(line+"\n")); err != nil {
			return err
		}
	}
	if r.base != "" {
		// The fetch leaves out what this ref leads to.
		if _, err := r.run(ctx, "update-ref", "refs/heads/base", r.base); err != nil {
			return err
		}
	}

	fetch := r.command("-c", "fetch.fsckObjects=true", "fetch", "--quiet", "--no-tags", "--no-auto-gc",
		"--no-recurse-submodules", "--update-shallow", aside, "refs/heads/work")
	fetch.Env = []string{"GIT_ALLOW_PROTOCOL=file"}
	if err := r.git.Local(ctx, fetch); err != nil {
		slog.Warn("the agents' commits cannot be read", "path", r.path, "cause", err)
		r.head = ""
	}
	return context.Cause(ctx)
}

// command returns a git command for the repository.
func (r *repository) command(args ...string) process.Command {
	return process.Command{Args: slices.Concat([]string{"-C", r.dir}, args)}
}

// run runs git without the credential, and returns its output less the last line break.
func (r *repository) run(ctx context.Context, args ...string) (string, error) {
	return r.feed(ctx, "", r.command(args...))
}

// feed is run with an input.
func (r *repository) feed(ctx context.Context, input string, command process.Command) (string, error) {
	return r.output(ctx, r.git.Local, input, command)
}

// output runs a command in either of the ways that workspace.Git has.
func (r *repository) output(
	ctx context.Context, run func(context.Context, process.Command) error, input string, command process.Command,
) (string, error) {
	stdin, err := os.CreateTemp(r.private, "input")
	if err != nil {
		return "", err
	}
	defer func() {
		_ = stdin.Close()
		_ = os.Remove(stdin.Name())
	}()
	if _, err := stdin.WriteString(input); err != nil {
		return "", err
	}
	if _, err := stdin.Seek(0, io.SeekStart); err != nil {
		return "", err
	}
	var stdout strings.Builder
	command.Stdin, command.Stdout = stdin, &stdout
	err = run(ctx, command)
	return strings.TrimSuffix(stdout.String(), "\n"), err
}

// descends reports whether a commit is another, or comes after it. It reports false if either is not known.
func (r *repository) descends(ctx context.Context, commit, ancestor string) bool {
	if commit == "" || ancestor == "" {
		return false
	}
	_, err := r.run(ctx, "merge-base", "--is-ancestor", ancestor, commit)
	return err == nil
}

// treeOf returns the tree of a commit, or the empty one for "".
func (r *repository) treeOf(ctx context.Context, commit string) (string, error) {
	if commit == "" {
		return r.run(ctx, "mktree")
	}
	return r.run(ctx, "rev-parse", "--verify", commit+"^{tree}")
}

// item is a file, a link or a submodule in a tree.
type item struct{ mode, id string }

const submoduleMode = "160000"

// itemsOf lists a commit by path.
func (r *repository) itemsOf(ctx context.Context, commit string) (map[string]item, error) {
	items := map[string]item{}
	if commit == "" {
		return items, nil
	}
	listing, err := r.run(ctx, "ls-tree", "-r", "-z", commit)
	if err != nil {
		return nil, err
	}
	for _, line := range splitZeros(listing) {
		about, at, _ := strings.Cut(line, "\t")
		fields := strings.Fields(about)
		items[at] = item{mode: fields[0], id: fields[2]}
	}
	return items, nil
}

// splitZeros and joinZeros read and write a list in which a zero byte ends each text, as with git's option -z.
func splitZeros(list string) []string {
	texts := strings.Split(list, "\x00")
	return texts[:len(texts)-1]
}

func joinZeros(texts []string) string {
	return strings.Join(slices.Concat(texts, []string{""}), "\x00")
}
