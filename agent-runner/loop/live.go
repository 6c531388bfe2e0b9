package loop

import (
	"context"
	"io"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/internal/livetext"
)

// replyWatcher returns a protocol.ModelTransport's Watch that shows the next turn's reply as it arrives.
func (a *agent) replyWatcher() func() io.Writer {
	if a.Live == nil {
		return nil
	}
	draft := livetext.Draft{Kind: livetext.Reply, After: a.seq, Turn: a.state.Turn + 1}
	begin := func() io.Writer { return a.Live.Begin(draft) }
	// This lets the watchers catch up with the journal while the provider has yet to answer.
	begin()
	return func() io.Writer { return provider.NewTextWriter(begin) }
}

// showingOutput returns the context for a tool call whose start is the last entry.
func (a *agent) showingOutput(ctx context.Context) context.Context {
	return a.Live.WithOutput(ctx, livetext.Draft{Kind: livetext.Result, After: a.seq, Turn: a.state.EntryTurn})
}
