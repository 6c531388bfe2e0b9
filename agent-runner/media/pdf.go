package media

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/pdfcpu/pdfcpu/pkg/pdfcpu"
	"github.com/pdfcpu/pdfcpu/pkg/pdfcpu/fault"
	"github.com/pdfcpu/pdfcpu/pkg/pdfcpu/model"

	"belay.dev/belay/internal/protocol"
)

// preparePDF returns a new document with as many of the wanted pages as fit.
func preparePDF(ctx context.Context, content []byte, wish Wish) (Piece, error) {
	first, count := max(wish.First, 1), max(wish.Tokens/protocol.PageTokens, 1)
	if wish.Last > 0 {
		count = min(count, wish.Last-first+1)
	}
	for {
		// Extracting changes the parsed document, so each try parses it anew.
		document, err := parsePDF(ctx, content)
		if err != nil {
			return Piece{}, err
		}
		total := document.PageCount
		if first > total {
			return Piece{}, fmt.Errorf("the PDF has only %d pages", total)
		}
		count = min(count, total-first+1)
		excerpt, err := extract(ctx, document, first, count)
		switch {
		case err != nil:
			return Piece{}, fmt.Errorf("the PDF is damaged: %w", err)
		case len(excerpt) <= MaxBytes:
			return Piece{Type: protocol.TypePDF, Content: excerpt, Pages: count, Tokens: count * protocol.PageTokens,
				About: describePages(first, count, total)}, nil
		case count == 1:
			return Piece{}, fmt.Errorf("page %d of the PDF takes %d bytes, and the limit is %d; make an image of it",
				first, len(excerpt), MaxBytes)
		}
		count /= 2
	}
}

func describePages(first, count, total int) string {
	last := first + count - 1
	about := fmt.Sprintf("pages %d-%d of a PDF with %d", first, last, total)
	if last < total {
		about += fmt.Sprintf(`; read on with pages "%d-%d"`, last+1, total)
	}
	return about
}

// parsePDF does not validate, since many documents that readers show well are not valid.
func parsePDF(ctx context.Context, content []byte) (document *model.Context, err error) {
	defer fault.Catch(&err)
	config := model.NewStatelessConfiguration()
	config.Limits.MaxDecodeBytes, config.Limits.MaxStreamBytes = MaxSource, MaxSource
	// Without these streams, the gateway can count the pages of what is written.
	config.WriteObjectStream, config.WriteXRefStream = false, false
	document, err = pdfcpu.Read(ctx, bytes.NewReader(content), config)
	if err == nil {
		err = document.EnsurePageCount()
	}
	switch {
	case errors.Is(err, pdfcpu.ErrWrongPassword):
		return nil, errors.New("the PDF needs a password")
	case err != nil:
		return nil, fmt.Errorf("the PDF is damaged: %w", err)
	}
	return document, nil
}

// extract writes no encryption, which providers refuse even where it needs no password.
func extract(ctx context.Context, document *model.Context, first, count int) (content []byte, err error) {
	defer fault.Catch(&err)
	pages := make([]int, count)
	for i := range pages {
		pages[i] = first + i
	}
	excerpt, err := pdfcpu.ExtractPages(ctx, document, pages, false)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	excerpt.Write.Writer = bufio.NewWriter(&out)
	err = errors.Join(pdfcpu.WriteContext(ctx, excerpt), excerpt.Write.Flush())
	return out.Bytes(), err
}
