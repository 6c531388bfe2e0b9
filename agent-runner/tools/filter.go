package tools

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// fileTypes has the files of each value of Grep's type. The names are those that models know from ripgrep.
var fileTypes = map[string]string{
	"c": "*.{c,h,H}", "cpp": "*.{cpp,cc,cxx,C,h,H,hpp,hh,hxx,inl}", "csharp": "*.cs", "css": "*.{css,scss}",
	"dart": "*.dart", "docker": "*Dockerfile*", "elixir": "*.{ex,exs,eex,heex}", "go": "*.go",
	"html": "*.{html,htm,ejs}", "java": "*.{java,jsp,properties}", "js": "*.{js,jsx,mjs,cjs,vue}",
	"json": "*.json", "kotlin": "*.{kt,kts}", "lua": "*.lua", "make": "{[Mm]akefile,GNUmakefile,*.mk,*.mak}",
	"md": "*.{md,mdx,markdown}", "perl": "*.{pl,pm,t}", "php": "*.{php,phtml}", "protobuf": "*.proto",
	"py": "*.{py,pyi}", "ruby": "{*.rb,*.rake,*.gemspec,Gemfile,Rakefile}", "rust": "*.rs",
	"scala": "*.{scala,sbt}", "sh": "{*.sh,*.bash,*.zsh,*.ksh,.bashrc,.zshrc,.profile}", "sql": "*.{sql,psql}",
	"swift": "*.swift", "tf": "*.{tf,tfvars}", "toml": "*.toml", "ts": "*.{ts,tsx,mts,cts}", "txt": "*.txt",
	"xml": "*.{xml,xsd,xsl,xslt}", "yaml": "*.{yaml,yml}",
}

var typeAliases = map[string]string{
	"python": "py", "javascript": "js", "typescript": "ts", "markdown": "md", "cs": "csharp", "bash": "sh",
}

// A filter is Grep's choice of files.
type filter struct {
	// glob is matched against a path from the start, and kind against a file's name. Either may be empty.
	glob, kind string
	// excludes is true if the glob names what to leave out.
	excludes bool
}

func newFilter(glob, fileType string) (filter, error) {
	var f filter
	if fileType != "" {
		fileType = strings.ToLower(fileType)
		f.kind = fileTypes[fileType] + fileTypes[typeAliases[fileType]]
		if f.kind == "" {
			known := strings.Join(slices.Sorted(maps.Keys(fileTypes)), ", ")
			return f, fmt.Errorf("type %.40q is not one of %s; use glob", fileType, known)
		}
	}
	glob, f.excludes = strings.CutPrefix(glob, "!")
	glob = strings.TrimSuffix(glob, "/")
	if glob != "" && !strings.Contains(glob, "/") {
		glob = "**/" + glob
	}
	f.glob = strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/")
	return f, checkPattern(f.glob)
}

func (f filter) enters(below string) bool {
	return !f.excludes || !doublestar.MatchUnvalidated(f.glob, below)
}

func (f filter) selects(below string) bool {
	if f.kind != "" && !doublestar.MatchUnvalidated(f.kind, path.Base(below)) {
		return false
	}
	return f.glob == "" || doublestar.MatchUnvalidated(f.glob, below) != f.excludes
}
