package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"belay.dev/belay/agent-runner/toolargs"
	"belay.dev/belay/internal/protocol"
)

// Skills follow https://agentskills.io/specification. The model is told their names and descriptions, and
// loads the rest when it needs it.

// SkillName is the tool that loads skills.
const SkillName = "Skill"

const (
	skillFile           = "SKILL.md"
	maxSkills           = 100
	maxSkillDescription = 1024
)

// skillFolders are where a repository keeps its skills, one in each folder.
var skillFolders = []string{".agents/skills", ".claude/skills"}

// Skill is what a model is told of a skill before it loads it.
type Skill struct {
	Name        string `yaml:"name"`
	Description string `yaml:"description"`
	// OnlyByPeople is "true" for a skill that a model is not to choose, such as one that deploys.
	OnlyByPeople string `yaml:"disable-model-invocation"`

	// dir is the skill's folder, as the model knows it.
	dir string
}

type skillInput struct {
	readInput
	Name string `json:"name"`
}

// Skills are an agent's skills, and the reasons for which others are left out.
type Skills struct {
	Usable  []Skill
	Invalid []error
}

// Skills returns the agent's skills. One in its mounts hides one of the same name in the workspace.
func (w Workspace) Skills(fromWorkspace bool) (skills Skills) {
	for _, mount := range w.Mounts {
		w.addSkill(&skills, mount, ".")
	}
	if !fromWorkspace {
		return skills
	}
	for _, folder := range skillFolders {
		for _, dir := range w.entriesOf(folder) {
			w.addSkill(&skills, w.Dir, dir)
		}
	}
	return skills
}

// SkillTools returns the tool that loads skills, if there are any.
func (w Workspace) SkillTools(skills []Skill) []Tool {
	if len(skills) == 0 {
		return nil
	}
	const description = "Loads a skill, which has instructions for one kind of work."
	var names []string
	for _, s := range skills {
		names = append(names, s.Name)
	}
	parameters := append(toolargs.Parameters{
		toolargs.Required("name", "The skill.", names...),
		toolargs.Optional("file_path", toolargs.Text, "Another file of the skill, by its path in the skill's folder."),
	}, pageParameters...)
	load := func(w Workspace, ctx context.Context, in skillInput) (string, error) {
		i := slices.Index(names, in.Name)
		if i < 0 {
			return "", fmt.Errorf("there is no skill %.70q; the skills are %s", in.Name, strings.Join(names, ", "))
		}
		return w.loadSkill(ctx, skills[i], in.readInput)
	}
	return []Tool{w.bind(define(Tool{Name: SkillName, Description: description, ReadOnly: true}, parameters, load))}
}

// entriesOf returns the paths of what is in a folder of the workspace, by name.
func (w Workspace) entriesOf(folder string) (paths []string) {
	f, err := w.filesIn(w.Dir)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	name, err := f.locate(folder)
	if err != nil {
		return nil
	}
	info, err := f.Stat(name)
	if err != nil || !info.IsDir() {
		return nil
	}
	entries, _ := fs.ReadDir(f.FS(), name)
	for _, entry := range entries {
		paths = append(paths, path.Join(folder, entry.Name()))
	}
	return paths
}

// addSkill adds the skill in a folder within root, if that has one.
func (w Workspace) addSkill(skills *Skills, root, dir string) {
	f, err := w.filesIn(root)
	if err != nil {
		return
	}
	defer func() { _ = f.Close() }()
	file := path.Join(dir, skillFile)
	text, _ := f.readStart(file, MaxText)
	_, missing := f.Lstat(file)
	if text == "" && missing != nil {
		return
	}
	s, err := parseSkill(text)
	// Whoever mounts a skill has chosen it.
	if root == w.Dir && strings.EqualFold(s.OnlyByPeople, "true") {
		return
	}
	s.dir = filepath.Join(root, dir)
	if err == nil && len(skills.Usable) == maxSkills {
		err = fmt.Errorf("an agent has at most %d skills", maxSkills)
	}
	switch {
	case err != nil:
		skills.Invalid = append(skills.Invalid, fmt.Errorf("the skill in %s is left out: %w", s.dir, err))
	case !slices.ContainsFunc(skills.Usable, func(other Skill) bool { return other.Name == s.Name }):
		skills.Usable = append(skills.Usable, s)
	}
}

var (
	frontMatter = regexp.MustCompile(`(?s)\A---[ \t]*\r?\n(.*?\n)---[ \t]*(\r?\n|\z)`)
	skillName   = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}]+(-[\p{Ll}\p{Lo}\p{N}]+)*$`)
	// usedFields finds the fields of a Skill. Others are often not YAML, such as argument-hint: [file] [format].
	usedFields = regexp.MustCompile(`(?m)^(name|description|disable-model-invocation):.*\n(([ \t].*)?\r?\n)*`)
	// bareDescription finds a description without quotes. Many have a colon in them, which YAML does not allow.
	bareDescription = regexp.MustCompile(`(?m)^description:[ \t]+([^"'|>\s])`)
)

func parseSkill(text string) (s Skill, err error) {
	const longestName = 64
	if text == "" {
		return s, errors.New(skillFile + " is empty, or cannot be read as text")
	}
	match := frontMatter.FindStringSubmatch(text)
	if match == nil {
		return s, errors.New(skillFile + " does not start with YAML between two lines of ---")
	}
	err = yaml.Unmarshal([]byte(match[1]), &s)
	if err != nil {
		used := strings.Join(usedFields.FindAllString(match[1], -1), "")
		err = yaml.Unmarshal([]byte(bareDescription.ReplaceAllString(used, "description: >-\n  $1")), &s)
	}
	s.Description = strings.Join(strings.Fields(s.Description), " ")
	if characters := []rune(s.Description); len(characters) > maxSkillDescription {
		s.Description = string(characters[:maxSkillDescription])
	}
	switch {
	case err != nil:
		return s, err
	case !skillName.MatchString(s.Name) || len([]rune(s.Name)) > longestName:
		return s, fmt.Errorf("its name %q is not up to %d small letters and digits, with single hyphens between",
			protocol.Cut(s.Name, longestName), longestName)
	case s.Description == "":
		return s, errors.New("it has no description")
	}
	return s, nil
}

func (w Workspace) loadSkill(ctx context.Context, s Skill, in readInput) (string, error) {
	file := cmp.Or(in.FilePath, skillFile)
	if !filepath.IsLocal(file) {
		return "", fmt.Errorf("%s is not a path within the skill's folder", file)
	}
	in.FilePath = filepath.Join(s.dir, file)
	// The agent may have no workspace, and gains no way to read its other mounts.
	within := Workspace{Dir: w.Dir, Secrets: w.Secrets, Outputs: w.Outputs}
	if slices.ContainsFunc(w.Mounts, func(mount string) bool { return filepath.Clean(mount) == s.dir }) {
		within.Dir = s.dir
	}
	text, err := withFiles(files.read)(within, ctx, in)
	if err != nil {
		return "", err
	}
	return "The skill's paths start from " + s.dir + ".\n" + text, nil
}
