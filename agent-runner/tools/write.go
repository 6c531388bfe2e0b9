package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"belay.dev/belay/agent-runner/toolargs"
)

const writeName = "Write"

type writeInput struct {
	FilePath string `json:"file_path"`
	Content  string `json:"content"`
}

var writeParameters = toolargs.Parameters{
	toolargs.Required("file_path", "The file, absolute or relative to the workspace."),
	toolargs.RequiredMayBeBlank("content", "The whole new content."),
}

var write = define(Tool{
	Name: writeName,
	Description: "Writes a file in the workspace, replacing it if it exists and making any folders that it needs. " +
		"Other tasks may work on the same files, so Read a file before you replace it.",
}, writeParameters, withFiles(files.write))

func (f files) write(ctx context.Context, in writeInput) (string, error) {
	if strings.HasSuffix(in.FilePath, "/") {
		return "", fmt.Errorf("%s names a folder; Write a file in it, and the folder is made too", in.FilePath)
	}
	name, err := f.locate(in.FilePath)
	if err != nil {
		return "", err
	}
	var content, notes string
	err = f.update(ctx, name, func(old *original) (string, error) {
		if err := f.checkWritable(name, old); err != nil {
			return "", err
		}
		sameText := old.loaded && old.content == in.Content
		if !sameText && !f.memory.mayReplace(ctx, name, old) {
			return "", unseenChange(old)
		}
		content, notes, err = f.replaceText(old.content, in.Content, f.memory.hasRead(name))
		return content, err
	})
	if err != nil {
		return "", f.failed("write", name, err)
	}
	f.memory.noteWritten(name, content)
	return fmt.Sprintf("Wrote %d bytes to %s.%s", len(content), f.show(name), notes), nil
}

// replaceText returns the content of a file for which the model has written a new text, and what to tell it of that.
func (f files) replaceText(old, written string, hasRead bool) (content, notes string, err error) {
	before, encoding, err := decodeFile(old)
	if err != nil {
		return "", "", err
	}
	if encoding.mark != "" {
		written = strings.TrimPrefix(written, "\ufeff")
		notes = " It is still " + encoding.name + "."
	}
	// Read shows no line endings, so a model that has read the file cannot know that it drops CRs.
	keepEndings := hasRead && !strings.Contains(written, "\r\n")
	after, err := f.restorer(before, keepEndings, strings.Contains(written, codeStart)).restore(before, written)
	if err != nil {
		return "", "", err
	}
	if after != written {
		notes += " What Read does not show as it is was kept: " +
			"Secrets, the ends of long lines, bytes that are not text, and line endings."
	}
	content, err = encoding.encode(after)
	return content, notes + mixedNote(before, after) + slipNote(before, after), err
}

// slipNote warns a model that may have taken what Read shows for the file: its line numbers, or its first page.
func slipNote(before, after string) string {
	const firstNumber = "     1\t"
	had, has := strings.Count(before, "\n"), strings.Count(after, "\n")
	switch {
	case strings.HasPrefix(after, firstNumber) && !strings.HasPrefix(before, firstNumber):
		return " It now starts with a line number. Those that Read shows are not part of a file."
	case has < had && (had > defaultLines || len(before) > MaxText):
		return fmt.Sprintf(" It had %d lines, more than one Read shows, and now has %d.", had, has)
	}
	return ""
}

// checkWritable fails for a read-only file. Its folder would let it be replaced all the same.
func (f files) checkWritable(name string, old *original) error {
	if !old.exists() {
		return nil
	}
	denied := errors.Is(unix.Access(filepath.Join(f.real, name), unix.W_OK), fs.ErrPermission)
	if denied || old.info.Mode().Perm()&0o222 == 0 {
		return errors.New("it is read-only")
	}
	return nil
}

func unseenChange(old *original) error {
	if !old.exists() {
		return errors.New("it has been removed since you saw it, perhaps by another task. " +
			"Read it to confirm that, then Write it again if it is still needed")
	}
	return errors.New("it has changes that you have not seen, perhaps by another task, and Write would undo them. " +
		"Use Edit, or Read the whole file and then Write it again")
}
