package merge

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// lfsConfig is what "git lfs install --local" writes.
const lfsConfig = `[filter "lfs"]
	clean = git-lfs clean -- %f
	smudge = git-lfs smudge -- %f
	process = git-lfs filter-process
	required = true
`

func newConfig(sha256 bool) string {
	const core = "[core]\n\trepositoryformatversion = %d\n\tfilemode = true\n\tbare = false\n"
	if sha256 {
		return fmt.Sprintf(core, 1) + "[extensions]\n\tobjectformat = sha256\n"
	}
	return fmt.Sprintf(core, 0)
}

// poolConfig has LFS turn files into pointers, which needs no server. Nothing is ever checked out of a pool.
func (r *repository) poolConfig() string {
	config := newConfig(r.pool.sha256) + "[core]\n\tsafecrlf = false\n\tprotectNTFS = false\n"
	if r.head.usesLFS() || r.own.usesLFS() {
		config += lfsConfig
	}
	return config
}

// adopt makes up a head for a repository that the task has made or cloned. It has the task's objects and refs, and of
// its config only where the remotes are.
func (r *repository) adopt() error {
	config, err := r.remotes()
	if err != nil {
		return err
	}
	if path.Dir(r.gitDir) != path.Clean(r.dir) {
		back, err := filepath.Rel(r.gitDir, path.Clean(r.dir))
		if err != nil {
			return err
		}
		config += "[core]\n\tworktree = " + quoted(back) + "\n"
	}
	d := r.edit(emptyFolder())
	for _, name := range []string{"HEAD", "objects"} {
		e, err := r.find(r.own.folder, name)
		d.fail(err)
		d.put(name, e)
	}
	for _, name := range []string{"objects/info", "refs/heads", "refs/tags"} {
		d.put(name, emptyFolder())
	}
	var packed strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r.own.refs)) {
		packed.WriteString(r.own.refs[name] + " " + name + "\n")
	}
	d.putText("packed-refs", packed.String())
	r.head = r.own
	r.head.config, r.head.refs = newConfig(r.own.usesSHA256())+config, maps.Clone(r.own.refs)
	d.putText("config", r.head.config)
	r.head.folder, err = d.store()
	r.base = r.head
	return err
}

// remotes returns the part of the task's config that says where a clone is from. None of it names a program.
func (r *repository) remotes() (string, error) {
	const keys = `^(remote\..+\.(url|fetch|promisor|partialclonefilter)|branch\..+\.(remote|merge))$`
	out, err := r.pass.git(call{input: r.own.config, accepts: foundOrNot,
		args: []string{"config", "--file", "-", "--no-includes", "-z", "--get-regexp", keys}})
	var config strings.Builder
	for _, setting := range out.fields() {
		key, value, _ := strings.Cut(setting, "\n")
		section, rest, _ := strings.Cut(key, ".")
		subsection, name, _ := strings.CutLast(rest, ".")
		fmt.Fprintf(&config, "[%s %s]\n\t%s = %s\n", section, quoted(subsection), name, quoted(value))
	}
	return config.String(), err
}

var configEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func quoted(value string) string { return `"` + configEscapes.Replace(value) + `"` }
