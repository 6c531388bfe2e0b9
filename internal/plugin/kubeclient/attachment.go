package kubeclient

import (
	"context"
	"fmt"
	"io"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/snapshot"
)

// CopyAttachment writes an attachment of a task's conversation. Like other stored files, it takes more than the
// right to read the conversation.
func (c *Client) CopyAttachment(ctx context.Context, task *v1alpha1.AgentTask, id string, to io.Writer) error {
	repository, err := snapshot.Open(ctx, c.StoreOf(task))
	if err == nil {
		err = snapshot.CopyAttachment(ctx, repository, id, to)
	}
	if err != nil {
		return fmt.Errorf("reading an attachment of task %s: %w", task.Name, err)
	}
	return nil
}
