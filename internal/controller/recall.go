package controller

import (
	"context"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
)

// recall has the scope's conversations brought back from the archive. Should they leave again
// before this pass commits, the commit is refused.
func (p *pass) recall(ctx context.Context) error {
	// A longer transfer goes on by itself, while status tells of it.
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return p.Archive.Recall(ctx, string(p.uid))
}

// reportArchive shows that more work has been asked for, and what it waits for.
func (p *pass) reportArchive(ctx context.Context, cause error) error {
	now := p.root.progress()
	now.Phase, now.Reason, now.Message = v1alpha1.Pending, "ArchiveUnavailable", protocol.Cut(cause.Error(), 512)
	now.ObservedGeneration, now.CompletionTime = p.root.GetGeneration(), nil
	return p.writeProgress(ctx, now)
}
