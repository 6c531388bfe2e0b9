package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/toolargs"
)

const editName = "Edit"

type editInput struct {
	FilePath   string `json:"file_path"`
	OldString  string `json:"old_string"`
	NewString  string `json:"new_string"`
	ReplaceAll bool   `json:"replace_all"`
}

var editParameters = toolargs.Parameters{
	toolargs.Required("file_path", "The file, absolute or relative to the workspace."),
	toolargs.RequiredMayBeBlank("old_string", "The exact text to replace, without the line numbers that Read shows."),
	toolargs.RequiredMayBeBlank("new_string", "The text to put in its place."),
	toolargs.Optional("replace_all", toolargs.Boolean, "Replace every occurrence."),
}

var edit = define(Tool{
	Name: editName,
	Description: "Replaces text in a file of the workspace. old_string must occur exactly once, unless " +
		"replace_all is set.",
}, editParameters, withFiles(files.edit))

var errTooLarge = fmt.Errorf("it is or would be larger than %d MiB", maxLoaded>>20)

func (f files) edit(ctx context.Context, in editInput) (string, error) {
	name, err := f.locate(in.FilePath)
	if err != nil {
		return "", err
	}
	var edited editedFile
	var known bool
	err = f.update(ctx, name, func(old *original) (string, error) {
		switch {
		case !old.exists():
			return "", syscall.ENOENT
		case old.file == nil:
			return "", fs.ErrPermission
		case !old.loaded:
			return "", errTooLarge
		}
		if err := f.checkWritable(name, old); err != nil {
			return "", err
		}
		known = f.memory.knows(name, old)
		edited, err = f.applyEdit(in, old.content)
		return edited.content, err
	})
	if err != nil {
		return "", f.failed("edit", name, err)
	}
	// An Edit keeps other tasks' changes, but does not show them to the model.
	if known {
		f.memory.noteWritten(name, edited.content)
	}
	return fmt.Sprintf("Made %d replacement(s) in %s.%s", edited.count, f.show(name), edited.notes), nil
}

type editedFile struct {
	content, notes string
	// count is the number of replacements.
	count int
}

func (f files) applyEdit(in editInput, content string) (edited editedFile, err error) {
	switch in.OldString {
	case "":
		return edited, errors.New("old_string is empty; use Write to make a file")
	case in.NewString:
		return edited, errors.New("old_string and new_string are the same")
	}
	before, encoding, err := decodeFile(content)
	if err != nil {
		return edited, err
	}
	if isBinary(before) {
		return edited, errBinary
	}
	// Read shows no line endings, so the model's stand for the file's, unless it spells out a CR.
	anyEnding := !strings.Contains(in.OldString, "\r\n") && !strings.HasSuffix(in.OldString, "\r")
	matches := f.find(before, withoutCodes(in.OldString), anyEnding, !in.ReplaceAll)
	switch {
	case len(matches) == 0:
		return edited, f.notFound(before, in.OldString)
	case len(matches) > 1 && !in.ReplaceAll:
		return edited, ambiguous(before, matches)
	}
	restorer := f.restorer(before, anyEnding && !strings.Contains(in.NewString, "\r\n"), true)
	after, err := replaceMatches(restorer, before, matches, in.NewString)
	if err != nil {
		return edited, err
	}
	content, err = encoding.encode(after)
	return editedFile{content: content, notes: mixedNote(before, after), count: len(matches)}, err
}

func replaceMatches(restorer restorer, text string, matches []redact.Span, replacement string) (string, error) {
	// Matches differ only where they hold different Secrets or line endings, so few need restoring.
	restored := map[string]string{}
	var out strings.Builder
	at := 0
	for _, match := range matches {
		old := text[match.Start:match.End]
		if _, done := restored[old]; !done {
			var err error
			restored[old], err = restorer.restore(old, replacement)
			if err != nil {
				return "", err
			}
		}
		out.WriteString(text[at:match.Start])
		out.WriteString(restored[old])
		at = match.End
		if out.Len()+len(text)-at > maxLoaded {
			return "", errTooLarge
		}
	}
	return out.String() + text[at:], nil
}
