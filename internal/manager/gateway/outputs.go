package gateway

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/protocol"
)

const (
	// outputPage is the most of one output that a model gets at a time.
	outputPage = 32 << 10
	// The memory that it takes to read a whole output, and all that a failed command printed.
	memoryToReadOutput  = assignmentCopies * protocol.MaxOutput
	memoryToReadPrinted = 3 * journal.MaxPrinted
)

// readOutput fills in at most limit bytes of a result's output. It leaves what status had, if the
// task has been deleted with its journal.
func (g *Gateway) readOutput(ctx context.Context, r *protocol.Result, limit int) error {
	if r.FailedRun != "" {
		printed, err := g.journal.Printed(ctx, r.FailedRun)
		r.Output, r.Cut = printed.After(r.Output, limit)
		return err
	}
	if r.RunID != "" {
		output, err := g.journal.OutputStart(ctx, r.RunID, limit)
		if errors.Is(err, journal.ErrNotFound) {
			output = r.Output + "\n[The rest of this output, if there was more, has been deleted.]"
		} else if err != nil {
			return err
		}
		r.Output = output
	}
	r.Cut = len(r.Output) > limit
	r.Output = protocol.Cut(r.Output, limit)
	return nil
}

// pageRange is the part of an output that a runner asks for, in bytes. A limit of 0 stands for outputPage.
type pageRange struct{ offset, limit int }

// size returns the most bytes that the page may have.
func (p pageRange) size() int {
	if p.limit <= 0 {
		return outputPage
	}
	return min(max(p.limit, utf8.UTFMax), outputPage)
}

// readPage returns the part of a result's output that starts at a byte, and says how to read on.
func (g *Gateway) readPage(
	ctx context.Context, room *memory.Reservation, r protocol.Result, page pageRange,
) (string, error) {
	need := int64(memoryToReadOutput)
	if r.FailedRun != "" {
		need = memoryToReadPrinted
	}
	if err := room.Resize(ctx, need); err != nil {
		return "", err
	}
	if err := g.readOutput(ctx, &r, protocol.MaxBody); err != nil {
		return "", err
	}
	offset := len(protocol.Cut(r.Output, max(page.offset, 0)))
	text := protocol.Cut(r.Output[offset:], page.size())
	next := offset + len(text)
	if next < len(r.Output) {
		text += fmt.Sprintf("\n[Bytes %d to %d of %d. Call TaskOutput with offset %d for more.]",
			offset, next, len(r.Output), next)
	}
	return text, nil
}
