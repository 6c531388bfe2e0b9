package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"belay.dev/belay/agent-runner/toolargs"
)

const defaultLines = 2000

type readInput struct {
	FilePath string `json:"file_path"`
	Offset   int    `json:"offset"`
	Limit    int    `json:"limit"`
}

var readParameters = toolargs.Parameters{
	toolargs.Required("file_path", "The file, absolute or relative to the workspace."),
	toolargs.Optional("offset", toolargs.Integer, "The first line to read, counted from 1."),
	toolargs.Optional("limit", toolargs.Integer, "The most lines to read. Defaults to 2000."),
}

var read = define(Tool{
	Name: "Read",
	Description: "Reads a text file of the workspace. Each line is shown after its number and a tab, which are " +
		"not part of the file.",
	ReadOnly: true,
}, readParameters, withFiles(files.read))

func (f files) read(ctx context.Context, in readInput) (string, error) {
	name, err := f.locate(in.FilePath)
	if err != nil {
		return "", err
	}
	if in.Limit <= 0 {
		in.Limit = defaultLines
	}
	// The version is taken first. If the file changes during the Read, the model is asked to read again.
	file, err := f.load(name)
	if err != nil {
		return "", f.failed("read", name, err)
	}
	file.close()

	var out strings.Builder
	first := max(in.Offset, 1)
	total, next := 0, 0
	err = f.lines(ctx, name, func(number int, line []byte) bool {
		total = number
		switch {
		case number < first:
		case number-first >= in.Limit || out.Len() >= maxText:
			next = number
			fmt.Fprintf(&out, "[The file goes on. Read the rest with offset %d.]\n", next)
		default:
			fmt.Fprintf(&out, "%6d\t%s\n", number, f.shown(string(line)))
		}
		return next == 0
	})
	if !file.exists() || err == nil && total == 0 {
		first = 1
	}
	// Of a file that is missing or is not text, there is nothing more to learn.
	if err == nil || !file.exists() || errors.Is(err, errBinary) {
		f.memory.noteRead(name, file, first, next)
	}
	switch {
	case err != nil:
		return "", f.failed("read", name, err)
	case total == 0:
		return "(the file is empty)", nil
	case total < first:
		return "", fmt.Errorf("%s has only %d lines", f.show(name), total)
	}
	return out.String(), nil
}
