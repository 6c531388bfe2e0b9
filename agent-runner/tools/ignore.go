package tools

import (
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"
)

// maxIgnoreFile is how much of a file of ignore rules is read.
const maxIgnoreFile = 1 << 20

// ignoreFiles are the files that hold ignore rules. As in ripgrep, an earlier kind overrules a later
// one, and within a kind the deeper folder wins.
var ignoreFiles = []string{".rgignore", ".ignore", ".gitignore", ".git/info/exclude"}

// firstOfGit is where Git's own files start in ignoreFiles. They do not reach into another repository.
const firstOfGit = 2

// ignoreRules are the rules that hold in a folder, the strongest first.
type ignoreRules []ruleFile

type ruleFile struct {
	// kind is the index in ignoreFiles, and dir the folder that the rules start from.
	kind     int
	dir      string
	patterns string
	matcher  *gitignore.Matcher
}

func newRuleFile(kind int, dir, patterns string) ruleFile {
	matcher := gitignore.New("")
	matcher.AddPatterns([]byte(patterns), "")
	return ruleFile{kind: kind, dir: dir, patterns: patterns, matcher: matcher}
}

func (r ruleFile) match(name string, isDir bool) gitignore.MatchResult {
	name = below(r.dir, name)
	if isDir {
		name += "/"
	}
	return r.matcher.MatchDetail(name)
}

// below returns a name as seen from a folder that it is in.
func below(dir, name string) string {
	if dir == "." {
		return name
	}
	return name[len(dir)+1:]
}

func (rules ignoreRules) ignore(name string, isDir bool) bool {
	for _, file := range rules {
		result := file.match(name, isDir)
		if result.Matched {
			return result.Ignored
		}
	}
	return false
}

var patternSyntax = regexp.MustCompile(`[\\*?\[ ]`)

// rulesIn returns the rules for what is in a folder, given those of its parent. has reports whether the
// folder has an entry of some name.
func (f files) rulesIn(dir string, outer ignoreRules, has func(string) bool) ignoreRules {
	var rules ignoreRules
	for kind, name := range ignoreFiles {
		entry, _, _ := strings.Cut(name, "/")
		if has(entry) {
			rules = append(rules, newRuleFile(kind, dir, f.readRules(path.Join(dir, name))))
		}
	}
	isRepository := has(".git")
	for _, file := range outer {
		if isRepository && file.kind >= firstOfGit {
			continue
		}
		// The folder was asked for, or a stronger rule lets it in. This file must not hide all that is in it.
		if file.match(dir, true).Ignored {
			exception := "\n!/" + patternSyntax.ReplaceAllString(below(file.dir, dir), `\$0`) + "/\n"
			file = newRuleFile(file.kind, file.dir, file.patterns+exception)
		}
		rules = append(rules, file)
	}
	slices.SortStableFunc(rules, func(a, b ruleFile) int { return a.kind - b.kind })
	return rules
}

// readRules takes a file that cannot be read for an empty one.
func (f files) readRules(name string) string {
	file, err := f.open(name, os.O_RDONLY)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	patterns, _ := io.ReadAll(io.LimitReader(file, maxIgnoreFile))
	return strings.TrimPrefix(string(patterns), "\ufeff")
}

// rulesAbove returns the rules that hold in the parent of a folder.
func (f files) rulesAbove(dir string) ignoreRules {
	if dir == "." {
		return nil
	}
	parent := path.Dir(dir)
	return f.rulesIn(parent, f.rulesAbove(parent), func(entry string) bool {
		_, err := f.Lstat(path.Join(parent, entry))
		return err == nil
	})
}
