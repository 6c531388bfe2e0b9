package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"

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
	name, err := f.locate(in.FilePath)
	if err != nil {
		return "", err
	}
	var content string
	err = f.update(ctx, name, func(old *original) (string, error) {
		// Read shows no line endings, so a model that has read the file cannot know that it drops CRs.
		keepEndings := f.memory.hasRead(name) && !strings.Contains(in.Content, "\r")
		sameText := old.loaded && old.content == in.Content
		if !sameText && !f.memory.mayReplace(ctx, name, old) {
			return "", unseenChange(old)
		}
		content, err = f.restorer(old.content, keepEndings).restore(old.content, in.Content)
		return content, err
	})
	if err != nil {
		return "", f.failed("write", name, err)
	}
	f.memory.noteWritten(name, content)
	if content != in.Content {
		return fmt.Sprintf("Wrote %s. What Read does not show was kept as it was: "+
			"Secrets, the ends of long lines, bytes that are not text, and line endings.", f.show(name)), nil
	}
	return fmt.Sprintf("Wrote %d bytes to %s.", len(content), f.show(name)), nil
}

func unseenChange(old *original) error {
	if !old.exists() {
		return errors.New("it has been removed since you saw it, perhaps by another task. " +
			"Read it to confirm that, then Write it again if it is still needed")
	}
	return errors.New("it has changes that you have not seen, perhaps by another task, and Write would undo them. " +
		"Use Edit, or Read the whole file and then Write it again")
}
