package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/toolargs"
)

const (
	defaultLines = 2000
	// maxShown is how much Read shows of a line, unless it is asked for a column.
	maxShown = 8000
	cutNote  = " [line cut]"
)

type readInput struct {
	FilePath string `json:"file_path"`
	Offset   int    `json:"offset"`
	Limit    int    `json:"limit"`
	Column   int    `json:"column"`
	Pages    string `json:"pages"`
}

var pageParameters = toolargs.Parameters{
	toolargs.Optional("offset", toolargs.Integer, "The first line to read, counted from 1."),
	toolargs.Optional("limit", toolargs.Integer, "The most lines to read. Defaults to 2000."),
	toolargs.Optional("column", toolargs.Integer,
		"The byte of the first line to start at, counted from 1. It is for a line that was cut."),
	toolargs.Optional("pages", toolargs.Text, `Only for a PDF: the pages to read, such as "3" or "3-7".`),
}

var readParameters = append(toolargs.Parameters{
	toolargs.Required("file_path", "The file, absolute or relative to the workspace."),
}, pageParameters...)

var read = define(Tool{
	Name: "Read",
	Description: "Reads a file of the workspace: text, an image (PNG, JPEG, GIF or WebP) or a PDF. " +
		"Each line of text is shown after its number and a tab, which are not part of the file.",
	ReadOnly: true,
}, readParameters, withFiles(files.read))

func (f files) read(ctx context.Context, in readInput) (string, error) {
	f, name, err := f.reach(in.FilePath)
	if err != nil {
		return "", err
	}
	defer f.leave()
	// The version is taken first. If the file changes during the Read, the model is asked to read again.
	file, err := f.load(name)
	if err != nil {
		return "", f.failed("read", name, err)
	}
	file.close()

	// A file that cannot be opened is reported below.
	content, _ := f.loadMedia(name)
	if content != nil {
		f.memory.noteRead(name, file, 1, 0)
		return f.readMedia(ctx, name, content, in)
	}
	// Some models fill in every argument.
	if in.Pages != "" && in.Pages != "1" && file.exists() {
		return "", fmt.Errorf("%s is not a PDF; leave out pages, and use offset and limit", f.show(name))
	}

	p := page{first: max(in.Offset, 1), limit: cmp.Or(in.Limit, defaultLines), column: in.Column}
	err = f.fillPage(ctx, name, &p)
	if !file.exists() || err == nil && p.total == 0 {
		p.first = 1
	}
	// Of a file that is missing or is not text, there is nothing more to learn.
	if in.Column <= 1 && (err == nil || !file.exists() || errors.Is(err, errBinary)) {
		f.memory.noteRead(name, file, p.first, p.next)
	}
	switch {
	case err != nil:
		return "", f.failed("read", name, err)
	case p.total == 0:
		return "(the file is empty)", nil
	case p.total < p.first:
		return "", fmt.Errorf("%s has only %d lines", f.show(name), p.total)
	}
	return p.String(), nil
}

// A page is the part of a file that one Read shows.
type page struct {
	first, limit, column int

	rows strings.Builder
	// total is the number of the last line that was looked at. next is that of the first one left out, or 0.
	total, next int
	// cutLine is the first line that is not shown to its end, or 0. It goes on at cutColumn.
	cutLine, cutColumn int
	hasCodes           bool
	// unended is true if the page ends the file, and no line ending does.
	unended bool
}

func (f files) fillPage(ctx context.Context, name string, p *page) error {
	file, err := f.open(name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	text, err := f.readText(file)
	if err != nil {
		return err
	}
	for p.next == 0 && !text.atEnd() && err == nil {
		p.total++
		switch {
		case p.total < p.first:
			_, err = text.copyLine(ctx, io.Discard)
		case p.total-p.first >= p.limit:
			p.next = p.total
		default:
			err = f.addLine(ctx, text, p)
		}
	}
	p.unended = p.next == 0 && text.last != '\n'
	return err
}

// addLine puts the next line on the page, or ends the page if there is no room for it.
func (f files) addLine(ctx context.Context, text *textReader, p *page) error {
	part := window{width: min(maxShown, f.room)}
	if p.total == p.first && p.column > 0 {
		part = window{skip: p.column - 1, width: f.room}
	}
	redacted := redact.NewWriter(&part, f.secrets)
	if _, err := text.copyLine(ctx, redacted); err != nil {
		return err
	}
	_ = redacted.Flush()
	if part.skip > 0 && part.length <= part.skip {
		return fmt.Errorf("line %d has only %d bytes", p.total, part.length)
	}

	shown, covered := withCodes(string(part.kept), part.width)
	if p.total > p.first && p.rows.Len()+len(shown) > f.room {
		p.next = p.total
		return nil
	}
	p.hasCodes = p.hasCodes || len(shown) != covered
	if part.skip+covered < part.length {
		shown += cutNote
		if p.cutLine == 0 {
			p.cutLine, p.cutColumn = p.total, part.skip+covered+1
		}
	}
	fmt.Fprintf(&p.rows, "%6d\t%s\n", p.total, shown)
	return nil
}

func (p *page) String() string {
	var notes string
	if p.hasCodes {
		notes += codeNote
	}
	if p.cutLine > 0 {
		const note = "[Line %d goes on. Read the rest of it with offset %[1]d, limit 1 and column %d.]\n"
		notes += fmt.Sprintf(note, p.cutLine, p.cutColumn)
	}
	switch {
	case p.next > 0:
		notes += fmt.Sprintf("[The file goes on. Read the rest with offset %d.]\n", p.next)
	case p.unended:
		notes += "[The last line has no line ending.]\n"
	}
	return p.rows.String() + notes
}

// A window keeps a part of a line of any length.
type window struct {
	skip, width int

	kept   []byte
	length int
}

// Write implements io.Writer. It keeps a little more than width, so that the last character or code is whole.
func (w *window) Write(p []byte) (int, error) {
	const spare = 16
	part := p[min(len(p), max(w.skip-w.length, 0)):]
	w.kept = append(w.kept, part[:min(len(part), w.width+spare-len(w.kept))]...)
	w.length += len(p)
	return len(p), nil
}
