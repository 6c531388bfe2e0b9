package tools

import (
	"io"
	"os"
	"regexp"
	"runtime"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/internal/protocol"
)

// notesFiles are where a repository keeps its notes for agents. The first that has any counts.
var notesFiles = []string{"AGENTS.md", "CLAUDE.md"}

// Place is what a model is told of where its tools act.
type Place struct {
	// Dir is the workspace. It is empty for an agent that has none.
	Dir        string
	System     string
	Repository bool
	// Notes is the text of NotesFile, redacted. NotesCut means that there is more.
	Notes, NotesFile string
	NotesCut         bool
}

// Survey looks around the workspace. It reads at most room bytes of the notes.
func (w Workspace) Survey(room int) Place {
	place := Place{Dir: w.Dir, System: system()}
	f, err := w.filesIn(w.Dir)
	if err != nil {
		return place
	}
	defer func() { _ = f.Close() }()
	_, err = f.Lstat(".git")
	place.Repository = err == nil
	for _, name := range notesFiles {
		if place.Notes == "" && room > 0 {
			place.NotesFile = name
			place.Notes, place.NotesCut = f.readStart(name, room)
		}
	}
	return place
}

// readStart returns at most limit bytes of a text file, redacted, or nothing if it cannot be read.
func (f files) readStart(path string, limit int) (text string, cut bool) {
	name, err := f.locate(path)
	if err != nil {
		return "", false
	}
	file, err := f.open(name, os.O_RDONLY)
	if err != nil {
		return "", false
	}
	defer func() { _ = file.Close() }()
	reader, err := f.readText(file)
	if err != nil {
		return "", false
	}
	start, _ := io.ReadAll(io.LimitReader(redact.NewReader(reader.lines, f.secrets), int64(limit)+1))
	return clip.Text(protocol.Cut(string(start), limit)), len(start) > limit
}

var prettyName = regexp.MustCompile(`(?m)^PRETTY_NAME="?([^"\n]{1,100})`)

func system() string {
	release, _ := os.ReadFile("/etc/os-release")
	name := prettyName.FindSubmatch(release)
	if name == nil {
		return "Linux on " + runtime.GOARCH
	}
	return clip.Text(string(name[1])) + " on " + runtime.GOARCH
}
