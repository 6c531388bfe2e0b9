package tools

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

const (
	// smallFile is the size below which a file is searched for clues in one go.
	smallFile = 256 << 10
	// maxLine bounds a line that Grep searches, and maxRow what it shows of one.
	maxLine = 16 << 20
	maxRow  = 2000
)

var errLongLine = fmt.Errorf("it has a line of more than %d MiB", maxLine>>20)

// A searcher looks through one file after another.
type searcher struct {
	*search
	// add takes a row, and returns false if it wants no more.
	add func(row string) bool

	start, scratch []byte
	line           lineBuffer
}

// batch returns as many rows as could be shown, and one more.
func (s *searcher) batch(ctx context.Context, b batch) (rows []string) {
	dir, err := s.OpenFile(b.dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		s.unreadable.Add(1)
		return nil
	}
	defer func() { _ = dir.Close() }()
	fitting := listing{offset: s.in.Offset, limit: s.in.HeadLimit, room: s.room}
	s.add = func(row string) bool {
		rows = append(rows, row)
		return fitting.add(row)
	}
	for _, entry := range b.entries {
		if fitting.full || ctx.Err() != nil {
			break
		}
		name, taken := s.takes(b, entry)
		switch {
		case !taken:
		case entry.Type().IsRegular():
			s.count(s.regularFile(ctx, int(dir.Fd()), name))
		case b.mounted && entry.Type() == fs.ModeSymlink:
			s.count(s.linkedFile(ctx, name))
		default:
			s.links.Add(1)
		}
	}
	return rows
}

// count notes how the search of a file has gone.
func (s *searcher) count(err error) {
	switch {
	case err == nil:
		s.searched.Add(1)
	case errors.Is(err, errBinary):
		s.binary.Add(1)
	default:
		s.unreadable.Add(1)
	}
}

func (s *searcher) linkedFile(ctx context.Context, name string) error {
	file, err := s.open(name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return s.lines(ctx, name, file)
}

// regularFile spends only a few system calls on a small file that has no clue in it, as most have not.
func (s *searcher) regularFile(ctx context.Context, dir int, name string) error {
	fd, err := unix.Openat(dir, path.Base(name), unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	if s.start == nil {
		s.start = make([]byte, smallFile)
	}
	n, err := io.ReadFull(descriptor(fd), s.start)
	start := s.start[:n]
	switch {
	case err == nil:
		return s.lines(ctx, name, io.MultiReader(bytes.NewReader(start), descriptor(fd)))
	case !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case encodingOf(string(start[:min(n, 2)])).utf16 != nil:
	case bytes.IndexByte(start[:min(n, sniffed)], 0) >= 0:
		return errBinary
	case !s.expression.mayMatch(start, &s.scratch):
		return nil
	}
	return s.lines(ctx, name, bytes.NewReader(start))
}

// descriptor reads an open file without the cost of an os.File.
type descriptor int

func (d descriptor) Read(p []byte) (int, error) {
	n, err := unix.Read(int(d), p)
	switch {
	case errors.Is(err, unix.EINTR):
		return 0, nil
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

// lines searches a file line by line.
func (s *searcher) lines(ctx context.Context, name string, file io.Reader) error {
	text, err := s.readText(file)
	if err != nil {
		return err
	}
	shownName := s.show(name)
	var before []string
	matches, showUntil := 0, 0
	for number, more := 1, true; more; number++ {
		s.line = s.line[:0]
		found, err := text.copyLine(ctx, &s.line)
		if err != nil {
			return err
		}
		if !found {
			break
		}
		match := s.expression.mayMatch(s.line, &s.scratch) && s.expression.Match(s.line)
		switch {
		case match && s.in.OutputMode == modeFiles:
			s.add(shownName)
			return nil
		case match && s.in.OutputMode == modeCount:
			matches++
		case s.in.OutputMode != modeContent:
		case match:
			for _, row := range append(before, s.row(shownName, number, ':')) {
				more = more && s.add(row)
			}
			before, showUntil = nil, number+s.in.After
		case number <= showUntil:
			more = s.add(s.row(shownName, number, '-'))
		case s.in.Before > 0:
			before = append(before[max(0, len(before)+1-s.in.Before):], s.row(shownName, number, '-'))
		}
	}
	if matches > 0 {
		s.add(fmt.Sprintf("%s:%d", shownName, matches))
	}
	return nil
}

// row shows the present line. Of a long one it shows the part around the first match.
func (s *searcher) row(name string, number int, mark rune) string {
	line := s.secrets.String(string(s.line))
	width, from := min(maxRow, s.room), 0
	if len(line) > width {
		match := s.expression.FindStringIndex(line)
		if match != nil && match[1] > width {
			from = max(0, match[0]-width/4)
		}
		for from > 0 && !utf8.RuneStart(line[from]) {
			from--
		}
	}
	shown, covered := withCodes(line[from:], width)
	if from > 0 {
		shown = fmt.Sprintf("[from column %d] %s", from+1, shown)
	}
	if from+covered < len(line) {
		shown += cutNote
	}
	if s.in.Numbers != nil && !*s.in.Numbers {
		return fmt.Sprintf("%s%c%s", name, mark, shown)
	}
	return fmt.Sprintf("%s%c%d%c%s", name, mark, number, mark, shown)
}

// A lineBuffer takes one line of at most maxLine bytes.
type lineBuffer []byte

func (b *lineBuffer) Write(p []byte) (int, error) {
	if len(*b)+len(p) > maxLine {
		return 0, errLongLine
	}
	*b = append(*b, p...)
	return len(p), nil
}
