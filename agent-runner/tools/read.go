package tools

import (
	"context"
	"fmt"
	"strings"
)

const defaultLines = 2000

type readInput struct {
	FilePath string `json:"file_path" jsonschema:"The file, absolute or relative to the workspace."`
	Offset   int    `json:"offset,omitempty" jsonschema:"The first line to read, counted from 1."`
	Limit    int    `json:"limit,omitempty" jsonschema:"The most lines to read. Defaults to 2000."`
}

var read = define(Tool{
	Name:        "Read",
	Description: "Reads a text file of the workspace. Each line is shown after its number and a tab, which are not part of the file.",
	ReadOnly:    true,
}, withFiles(files.read))

func (f files) read(ctx context.Context, in readInput) (string, error) {
	name, err := f.locate(in.FilePath)
	if err != nil {
		return "", err
	}
	if in.Limit <= 0 {
		in.Limit = defaultLines
	}
	var out strings.Builder
	first, total := max(in.Offset, 1), 0
	err = f.lines(ctx, name, func(number int, line []byte) bool {
		switch total = number; {
		case number < first:
		case number-first >= in.Limit || out.Len() >= maxText:
			fmt.Fprintf(&out, "[The file goes on. Read the rest with offset %d.]\n", number)
			return false
		default:
			fmt.Fprintf(&out, "%6d\t%s\n", number, f.shown(line))
		}
		return true
	})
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
