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
	var edited string
	var count int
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
		known = f.memory.knows(name, old)
		edited, count, err = f.applyEdit(in, old.content)
		return edited, err
	})
	if err != nil {
		return "", f.failed("edit", name, err)
	}
	// An Edit keeps other tasks' changes, but does not show them to the model.
	if known {
		f.memory.noteWritten(name, edited)
	}
	return fmt.Sprintf("Made %d replacement(s) in %s.", count, f.show(name)), nil
}

var toCRLF = strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")

// applyEdit returns the edited text and the number of replacements.
func (f files) applyEdit(in editInput, text string) (string, int, error) {
	switch in.OldString {
	case "":
		return "", 0, errors.New("old_string is empty; use Write to make a file")
	case in.NewString:
		return "", 0, errors.New("old_string and new_string are the same")
	}
	matches, replacement := f.find(text, in.OldString), in.NewString
	// Read shows no line endings, so the model's are adapted to the file's.
	if len(matches) == 0 || mostlyCRLF(text) {
		withCR := f.find(text, toCRLF.Replace(in.OldString))
		if len(withCR) > 0 {
			matches, replacement = withCR, toCRLF.Replace(replacement)
		}
	}
	switch {
	case len(matches) == 0:
		return "", 0, errors.New("old_string is not in it; Read the file and copy the text exactly")
	case len(matches) > 1 && !in.ReplaceAll:
		return "", 0, fmt.Errorf("old_string occurs %d times; add the text around the one you mean, or set replace_all",
			len(matches))
	}
	edited, err := f.replaceMatches(text, matches, replacement)
	return edited, len(matches), err
}

func (f files) replaceMatches(text string, matches []redact.Span, replacement string) (string, error) {
	restorer := f.restorer(text, false)
	// Matches differ only where they hold different Secrets, so few need restoring.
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
