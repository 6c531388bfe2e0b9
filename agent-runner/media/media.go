// Package media turns images and PDFs into what every provider takes.
//
// The limits are the lowest among Anthropic's and OpenAI's, since a conversation may pass to another model.
package media

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/sync/semaphore"

	"belay.dev/belay/internal/protocol"
)

const (
	// MaxSource is the size of the largest file that is looked at.
	MaxSource = 50 << 20
	// MaxBytes bounds a Piece. In base64 it stays below the 5 MB that Anthropic allows an image.
	MaxBytes = 7 << 19
)

// The types of image that providers take.
const (
	typePNG  = "image/png"
	typeJPEG = "image/jpeg"
)

// Piece is an image, or some pages of a PDF, as it is sent.
type Piece struct {
	Type    string
	Content []byte
	Tokens  int
	// Pages is zero for an image.
	Pages int
	// About describes the piece to the model.
	About string
}

// Wish says what to show of a file.
type Wish struct {
	// Tokens is the most that the piece may cost. A PDF's first page is shown even if it costs more.
	Tokens int
	// First and Last are pages of a PDF, counted from 1. Zero stands for its first page, and for its last.
	First, Last int
}

// TypeOf returns the media type of an image or a PDF by its first bytes, and nothing for any other content.
func TypeOf(start []byte) string {
	kind := http.DetectContentType(start)
	// A text may well start with the letters that a GIF does, but it has no NUL.
	isImage := slices.Contains([]string{typePNG, typeJPEG, "image/gif", "image/webp"}, kind) &&
		bytes.IndexByte(start, 0) >= 0
	if isImage || kind == protocol.TypePDF {
		return kind
	}
	return ""
}

// decoding lets a Pod's tasks decode one file at a time, since that can take hundreds of megabytes.
var decoding = semaphore.NewWeighted(1)

// Prepare returns what is sent of a file. It decodes even what it need not change, since a provider refuses a whole
// request for one damaged file.
func Prepare(ctx context.Context, content []byte, wish Wish) (Piece, error) {
	if len(content) > MaxSource {
		return Piece{}, fmt.Errorf("it is larger than %d MiB", MaxSource>>20)
	}
	if err := decoding.Acquire(ctx, 1); err != nil {
		return Piece{}, context.Cause(ctx)
	}
	defer decoding.Release(1)
	if TypeOf(content) == protocol.TypePDF {
		return preparePDF(ctx, content, wish)
	}
	return prepareImage(content, min(wish.Tokens, protocol.MaxImageTokens))
}
