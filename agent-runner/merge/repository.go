package merge

import (
	"errors"
	"path"
	"slices"
	"strings"
)

// repository is a Git repository that the task has changed, during one merge.
type repository struct {
	*pass
	// dir has its files, and gitDir is its Git folder. Both are paths from the workspace's top.
	dir, gitDir     string
	pool            *pool
	base, head, own gitFolder
	// shallow and exclude are the files of those names, with the lines of both sides.
	shallow, exclude string
	// gitlinks counts the nested repositories that tree has met.
	gitlinks int
}

// findRepositories opens the repositories in or under a folder that the task has changed. One in an ignored folder is
// only files.
func (p *pass) findRepositories(at string, s sides) error {
	if !isFolder(s.own) || same(s.base, s.own) {
		return nil
	}
	base, baseErr := p.list(s.base)
	head, headErr := p.list(s.head)
	own, ownErr := p.list(s.own)
	if err := errors.Join(baseErr, headErr, ownErr); err != nil {
		return err
	}
	isNewInHead := absent(named(base, dotGit)) && !absent(named(head, dotGit))
	if at == "" || isNewInHead || !absent(named(own, dotGit)) {
		ignored, err := p.comesWhole(at, s)
		if err != nil || ignored {
			return err
		}
		if err := p.openRepository(at); err != nil {
			return err
		}
	}
	for _, e := range own {
		if e.Name == dotGit || !isFolder(e) {
			continue
		}
		within := sides{named(base, e.Name), named(head, e.Name), e}
		if err := p.findRepositories(path.Join(at, e.Name), within); err != nil {
			return err
		}
	}
	return nil
}

// repositoryOf returns the innermost repository that a path is in, or nil.
func (p *pass) repositoryOf(at string) *repository {
	for _, r := range slices.Backward(p.repositories) {
		if r.dir == "" || strings.HasPrefix(at, r.dir+"/") {
			return r
		}
	}
	return nil
}

func (p *pass) openRepository(dir string) error {
	ownRoot := p.roots.own
	gitDir, err := p.gitDirOf(ownRoot, dir)
	// If the task has removed the repository, or began before there was one, its files count as uncommitted work.
	if err == nil && gitDir == "" {
		ownRoot = p.roots.base
		gitDir, err = p.gitDirOf(p.roots.head, dir)
	}
	taken := slices.ContainsFunc(p.repositories, func(r *repository) bool { return r.gitDir == gitDir })
	if err != nil || gitDir == "" || taken {
		return err
	}
	r := &repository{pass: p, dir: dir, gitDir: gitDir}
	var errs [3]error
	r.base, errs[0] = p.readGitFolder(p.roots.base, gitDir)
	r.head, errs[1] = p.readGitFolder(p.roots.head, gitDir)
	r.own, errs[2] = p.readGitFolder(ownRoot, gitDir)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	p.repositories = append(p.repositories, r)
	return r.explain(r.prepare())
}

// explain names the repository in a refusal.
func (r *repository) explain(err error) error {
	if refused, ok := errors.AsType[RefusedError](err); ok {
		return refuse("the repository %q cannot be merged: %s", r.gitDir, refused.Why)
	}
	return err
}

// prepare fills the pool, and looks up the tree of each side's HEAD.
func (r *repository) prepare() (err error) {
	if absent(r.head.folder) {
		if err := r.adopt(); err != nil {
			return err
		}
	}
	r.pool, err = r.merger.poolFor(r.gitDir, r.head.usesSHA256())
	if err != nil {
		return err
	}
	r.shallow, err = r.linesOfBoth("shallow")
	if err != nil {
		return err
	}
	r.exclude, err = r.linesOfBoth("info/exclude")
	if err != nil {
		return err
	}
	err = errors.Join(r.pool.write("config", r.poolConfig()),
		r.pool.write("shallow", r.shallow), r.pool.write("info/exclude", r.exclude))
	if err != nil {
		return err
	}
	// The head is last, so that its version of a file is the one that stays.
	var born []*gitFolder
	args := []string{"rev-parse"}
	for _, side := range []*gitFolder{&r.own, &r.base, &r.head} {
		objects, err := r.find(side.folder, "objects")
		if err != nil {
			return err
		}
		if err := r.pool.fetch(r.trees, "objects", objects); err != nil {
			return err
		}
		if side.commit != "" {
			born, args = append(born, side), append(args, side.commit+"^{tree}")
		}
	}
	out, err := r.git(call{args: args})
	for i, tree := range strings.Fields(out.text) {
		born[i].tree = tree
	}
	return err
}

// linesOfBoth returns a file of the head's Git folder, with the lines that the task has added to its own.
func (r *repository) linesOfBoth(name string) (string, error) {
	head, headErr := r.text(r.head.folder, name)
	own, ownErr := r.text(r.own.folder, name)
	has := map[string]bool{}
	var both strings.Builder
	for line := range strings.Lines(head + "\n" + own) {
		line = strings.TrimSuffix(line, "\n")
		if line != "" && !has[line] {
			has[line] = true
			both.WriteString(line + "\n")
		}
	}
	return both.String(), errors.Join(headErr, ownErr)
}

// git runs git in the pool.
func (r *repository) git(c call) (output, error) {
	c.env = append(c.env, "GIT_DIR="+r.pool.dir)
	return r.pass.git(c)
}
