package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"belay.dev/belay/agent-runner/media"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/internal/protocol"
)

// Sight says what images and PDFs the next result may show.
type Sight struct {
	NoImages, NoPDFs bool
	// ImageTokens is what an image is scaled down to.
	ImageTokens int
	// Tokens, Bytes and Count are what is left of the turn's room. Each image and each page counts.
	Tokens, Bytes, Count int
}

// Shown is an image or some pages in a result.
type Shown struct {
	media.Piece
	// Path is the file that it comes from.
	Path string
}

var (
	errNoImages = errors.New("it is an image, which this model cannot see. " +
		"Go on without it, and do not guess what it shows")
	errNoPDFs = errors.New("it is a PDF, which this model cannot read. " +
		"Get at its text with a program if you can, and do not guess what it says")
	errNoRoom      = errors.New("this turn's results are too long already. Read it again in the next turn")
	errHoldsSecret = errors.New("it holds a Secret's value, which cannot be hidden in such a file")
)

// show adds a file to the present call's result, and returns the line that stands for it in the text.
func (o *Outputs) show(ctx context.Context, path string, content []byte, wish media.Wish) (string, error) {
	isPDF := media.TypeOf(content) == protocol.TypePDF
	switch {
	case isPDF && (o == nil || o.Sight.NoPDFs):
		return "", errNoPDFs
	case !isPDF && (o == nil || o.Sight.NoImages):
		return "", errNoImages
	case o.Sight.Count <= 0:
		return "", errNoRoom
	}
	left := &o.Sight
	// An image waits for the next turn rather than lose detail.
	wish.Tokens = left.ImageTokens
	if isPDF {
		wish.Tokens = min(left.Tokens, left.Count*protocol.PageTokens)
	}
	piece, err := media.Prepare(ctx, content, wish)
	if err != nil {
		return "", err
	}
	if piece.Tokens > left.Tokens || len(piece.Content) > left.Bytes {
		return "", errNoRoom
	}
	left.Tokens -= piece.Tokens
	left.Bytes -= len(piece.Content)
	left.Count -= max(piece.Pages, 1)
	o.shown = append(o.shown, Shown{Piece: piece, Path: path})
	return fmt.Sprintf("[%s: %s]", path, piece.About), nil
}

// takeShown returns what the call that has just ended shows.
func (o *Outputs) takeShown() []Shown {
	if o == nil {
		return nil
	}
	shown := o.shown
	o.shown = nil
	return shown
}

// Attach keeps an image or a PDF that a call has returned, and returns the line that stands for it in the text.
// A call may not be made twice, so what cannot be shown now can be read from that file later.
func (o *Outputs) Attach(ctx context.Context, secrets redact.Values, content []byte, failed bool) string {
	kind := media.TypeOf(content)
	path, err := o.keepMedia(secrets, content)
	if err != nil {
		return fmt.Sprintf("[%d bytes of %s cannot be shown: %v.]", len(content), kind, err)
	}
	// Anthropic takes only text in the result of a call that has failed.
	if failed {
		return fmt.Sprintf("[%s has the %s that came with this. Read it to see it.]", path, kind)
	}
	line, err := o.show(ctx, path, content, media.Wish{})
	if err != nil {
		return fmt.Sprintf("[%s is not shown: %v.]", path, err)
	}
	return line
}

func (o *Outputs) keepMedia(secrets redact.Values, content []byte) (path string, err error) {
	switch {
	case o == nil:
		return "", errors.New("there is nowhere to keep it")
	case len(content) > maxOutputFile:
		return "", fmt.Errorf("the limit is %d MiB", maxOutputFile>>20)
	case len(secrets.Find(string(content))) > 0:
		return "", errHoldsSecret
	}
	kind := media.TypeOf(content)
	_, extension, _ := strings.Cut(kind, "/")
	path = o.newPath(extension)
	err = o.writeFile(path, func(file io.Writer) error {
		_, err := file.Write(content)
		return err
	})
	if err == nil {
		o.added = append(o.added, KeptFile{Path: path, Type: kind})
	}
	return path, err
}

// loadMedia returns the content of an image or a PDF, and nil for any other file.
func (f files) loadMedia(name string) ([]byte, error) {
	file, err := f.open(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	start := make([]byte, 512)
	n, _ := file.ReadAt(start, 0)
	if media.TypeOf(start[:n]) == "" {
		return nil, nil
	}
	return io.ReadAll(io.LimitReader(file, media.MaxSource+1))
}

func (f files) readMedia(ctx context.Context, name string, content []byte, in readInput) (string, error) {
	wish, err := in.wish()
	if err != nil {
		return "", err
	}
	if len(f.secrets.Find(string(content))) > 0 {
		return "", f.failed("show", name, errHoldsSecret)
	}
	line, err := f.workspace.Outputs.show(ctx, f.show(name), content, wish)
	if err != nil {
		return "", f.failed("show", name, err)
	}
	return line, nil
}

var pageRange = regexp.MustCompile(`^\s*([1-9]\d{0,6})\s*(?:(-)\s*([1-9]\d{0,6})?\s*)?$`)

// wish returns the pages that a Read asks for. Without pages, offset and limit count pages.
func (in readInput) wish() (media.Wish, error) {
	if in.Pages == "" {
		wish := media.Wish{First: max(in.Offset, 1)}
		if in.Limit > 0 {
			wish.Last = wish.First + min(in.Limit, defaultLines) - 1
		}
		return wish, nil
	}
	var wish media.Wish
	match := pageRange.FindStringSubmatch(in.Pages)
	if match != nil {
		wish.First, _ = strconv.Atoi(match[1])
		// A range that is left open has only its hyphen, which gives zero.
		wish.Last, _ = strconv.Atoi(cmp.Or(match[3], match[2], match[1]))
	}
	if match == nil || wish.Last > 0 && wish.Last < wish.First {
		return wish, fmt.Errorf(`pages is %.40q, and must be one page or one range, such as "3" or "3-7"`, in.Pages)
	}
	return wish, nil
}
