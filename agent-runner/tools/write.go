package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
)

// maxEdited bounds a file before and after an Edit, which holds it in memory.
const maxEdited = 8 << 20

type writeInput struct {
	FilePath string `json:"file_path" jsonschema:"The file, absolute or relative to the workspace."`
	Content  string `json:"content" jsonschema:"The whole new content."`
}

var write = define(Tool{
	Name:        "Write",
	Description: "Writes a file in the workspace, replacing it if it exists and making any folders that it needs.",
}, withFiles(files.write))

func (f files) write(_ context.Context, in writeInput) (string, error) {
	name, err := f.locate(in.FilePath)
	if err != nil {
		return "", err
	}
	if err := f.replace(name, []byte(in.Content)); err != nil {
		return "", f.failed("write", name, err)
	}
	return fmt.Sprintf("Wrote %d bytes to %s.", len(in.Content), f.show(name)), nil
}

type editInput struct {
	FilePath   string `json:"file_path" jsonschema:"The file, absolute or relative to the workspace."`
	OldString  string `json:"old_string" jsonschema:"The exact text to replace, without the line numbers that Read shows."`
	NewString  string `json:"new_string" jsonschema:"The text to put in its place."`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"Replace every occurrence."`
}

var edit = define(Tool{
	Name:        "Edit",
	Description: "Replaces text in a file of the workspace. old_string must occur exactly once, unless replace_all is set.",
}, withFiles(files.edit))

// editing keeps the tasks of one Pod from losing each other's edits.
var editing sync.Mutex

func (f files) edit(_ context.Context, in editInput) (string, error) {
	name, err := f.locate(in.FilePath)
	if err != nil {
		return "", err
	}
	editing.Lock()
	defer editing.Unlock()
	file, err := f.open(name)
	if err != nil {
		return "", f.failed("edit", name, err)
	}
	content, err := io.ReadAll(io.LimitReader(file, maxEdited+1))
	_ = file.Close()
	var edited string
	var count int
	if err == nil {
		edited, count, err = in.apply(string(content))
	}
	if err == nil {
		err = f.replace(name, []byte(edited))
	}
	if err != nil {
		return "", f.failed("edit", name, err)
	}
	return fmt.Sprintf("Made %d replacement(s) in %s.", count, f.show(name)), nil
}

var toCRLF = strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")

// apply returns the edited text. Read shows no line endings, so the model's are adapted to the file's.
func (in editInput) apply(text string) (edited string, count int, err error) {
	from, to := in.OldString, in.NewString
	mostlyCRLF := 2*strings.Count(text, "\r\n") > strings.Count(text, "\n")
	if crlf := toCRLF.Replace(from); strings.Contains(text, crlf) && (mostlyCRLF || !strings.Contains(text, from)) {
		from, to = crlf, toCRLF.Replace(to)
	}
	switch count = strings.Count(text, from); {
	case from == "":
		err = errors.New("old_string is empty; use Write to make a file")
	case in.OldString == in.NewString:
		err = errors.New("old_string and new_string are the same")
	case max(len(text), len(text)+count*(len(to)-len(from))) > maxEdited:
		err = fmt.Errorf("it is or would be larger than %d MiB", maxEdited>>20)
	case count == 0:
		err = errors.New("old_string is not in it; Read the file and copy the text exactly")
	case count > 1 && !in.ReplaceAll:
		err = fmt.Errorf("old_string occurs %d times; add the text around the one you mean, or set replace_all", count)
	default:
		edited = strings.ReplaceAll(text, from, to)
	}
	return edited, count, err
}
