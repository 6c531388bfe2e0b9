package tools

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/toolargs"
	"belay.dev/belay/internal/protocol"
)

const (
	// MaxText is the most that a tool shows before it says that there is more.
	MaxText = 32 << 10
	// noteRoom is what a result may have beyond its room, for the notes that say how to get the rest.
	noteRoom = 768
	// maxOutputFile bounds one kept output, and maxOutputFiles all of a task's. The oldest go first.
	maxOutputFile  = 32 << 20
	maxOutputFiles = 128 << 20
)

// Outputs bounds a task's results, and keeps those that are too long in files that the model can read.
// A nil *Outputs keeps nothing. It is for one call at a time.
type Outputs struct {
	// Dir is the task's own folder, beside those of other tasks. It is made when it is first needed.
	Dir string
	// Room is how many bytes the next result may have. The loop sets it, and 0 stands for MaxText.
	Room int
	// Sight is set by the loop too.
	Sight Sight

	// paths are the files in this Pod, oldest first, and added those that the loop has not taken yet.
	paths []string
	added []KeptFile
	// earlier are the folders of the attempts that the conversation goes on from.
	earlier []string
	shown   []Shown
}

func (o *Outputs) room() int {
	if o == nil || o.Room == 0 {
		return MaxText
	}
	return min(o.Room, MaxText)
}

// Fit returns a text whole if it has about room bytes at most. Otherwise it returns the two ends, and says
// where the rest is. The text must be redacted already.
func (o *Outputs) Fit(text string, room int) string {
	if len(text) <= room+noteRoom {
		return clip.Text(text)
	}
	out := o.start(room)
	_, _ = out.Write([]byte(text))
	return out.finish()
}

// An output takes text of any length. Once that passes its room, it goes to a file too.
type output struct {
	outputs *Outputs
	room    int
	ends    *clip.Buffer
	// held is the text while there is no file.
	held   []byte
	file   *os.File
	path   string
	stored int
	// err says why no more is stored.
	err error
}

func (o *Outputs) start(room int) *output {
	return &output{outputs: o, room: room, ends: &clip.Buffer{Head: room / 2, Tail: room - room/2}}
}

// Write implements io.Writer. A full disk is no reason to stop the program that writes.
func (out *output) Write(p []byte) (int, error) {
	_, _ = out.ends.Write(p)
	out.keep(p)
	return len(p), nil
}

// keep holds the output in memory while it is short, and in a file from then on.
func (out *output) keep(p []byte) {
	switch {
	case out.outputs == nil || out.err != nil:
	case out.file != nil:
		out.store(p)
	case len(out.held)+len(p) <= out.room:
		out.held = append(out.held, p...)
	default:
		out.path = out.outputs.newPath("txt")
		out.file, out.err = out.outputs.create(out.path)
		out.store(out.held)
		out.store(p)
	}
}

func (out *output) store(p []byte) {
	if out.err != nil {
		return
	}
	// With a NUL in it, Read would not take the file for text.
	text := strings.ReplaceAll(string(p[:min(len(p), maxOutputFile-out.stored)]), "\x00", "?")
	n, err := out.file.WriteString(text)
	out.stored, out.err = out.stored+n, err
	if err == nil && n < len(p) {
		out.err = fmt.Errorf("the limit is %d MiB", maxOutputFile>>20)
	}
}

// finish returns what the model is shown.
func (out *output) finish() string {
	text := out.ends.String()
	head, _, _ := out.ends.Parts()
	gap := strings.Count(head, "\n") + 1
	out.ends, out.held = nil, nil
	if out.file != nil {
		_ = out.file.Close()
	}
	if out.stored > 0 {
		out.outputs.added = append(out.outputs.added, KeptFile{Path: out.path, Type: protocol.TypeText})
	}
	var note string
	switch {
	case out.file == nil && out.err == nil:
		return text
	case out.stored == 0:
		note = fmt.Sprintf("[What is left out could not be kept: %v.]", out.err)
	case out.err != nil:
		note = fmt.Sprintf("[Only the first %d bytes are kept, in %s: %v.]", out.stored, out.path, out.err)
	default:
		note = fmt.Sprintf("[The part left out starts in line %d of %s, which has it all.]", gap, out.path)
	}
	return strings.TrimSuffix(text, "\n") + "\n" + note + "\n"
}

// ReadOutputName is the tool for an agent that has neither Read nor Bash.
const ReadOutputName = "ReadOutput"

var readOutput = define(Tool{
	Name:        ReadOutputName,
	Description: "Reads a tool's result that was too long to be shown whole, from the file that the result names.",
	ReadOnly:    true,
}, append(toolargs.Parameters{toolargs.Required("file_path", "The file.")}, pageParameters...), Workspace.readOutput)

func (w Workspace) readOutput(ctx context.Context, in readInput) (string, error) {
	if err := w.Outputs.checkKept(in.FilePath); err != nil {
		return "", err
	}
	dir := filepath.Dir(in.FilePath)
	if !slices.Contains(w.Outputs.folders(), dir) {
		return "", fmt.Errorf("%s is not a file that a result has named", in.FilePath)
	}
	only := Workspace{Dir: dir, Secrets: w.Secrets, Outputs: w.Outputs}
	return withFiles(files.read)(only, ctx, in)
}
