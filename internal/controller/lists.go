package controller

import (
	"context"
	"fmt"

	"belay.dev/belay/internal/plan"
)

// mostLists bounds the outputs that one pass reads, each of which may have a mebibyte.
const mostLists = 16

// listReader is the part that reads the whole outputs from which fan-outs take their lists.
type listReader struct {
	// wanted are the runs whose outputs the last pass asked for.
	wanted []string
}

func (r *listReader) observe(ctx context.Context, p *pass, _ *plan.State, world *plan.World) error {
	world.Outputs = map[string]string{}
	for _, run := range r.wanted[:min(len(r.wanted), mostLists)] {
		output, err := p.Journal.Output(ctx, run)
		if err != nil {
			return journalError{fmt.Errorf("reading the output of run %s: %w", run, err)}
		}
		world.Outputs[run] = output
	}
	return nil
}

// want has the next pass read what a decision asks for.
func (r *listReader) want(p *pass, decision plan.Decision) {
	r.wanted = decision.WantedOutputs
	if len(r.wanted) > 0 {
		p.wakeIn(0)
	}
}
