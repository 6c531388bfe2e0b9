package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
)

func (a *app) attachment() *cobra.Command {
	return &cobra.Command{
		Use:   "attachment TASK ID DESTINATION",
		Short: "Save an image, a PDF or a long output from a task's conversation",
		Long: `Save an image, a PDF or a long output from a task's conversation.

"kubectl belay logs TASK" shows the IDs. If DESTINATION is a folder or ends with a slash, the file goes into it.`,
		Example:           "  kubectl belay attachment shop/check 3f2a9c01b7de screenshot.png",
		Args:              arguments(3, 3),
		ValidArgsFunction: a.completeName(kubeclient.Tasks),
		RunE: a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
			task, err := c.FindTask(ctx, args[0])
			if err != nil {
				return err
			}
			attachment, err := findAttachment(ctx, c, task, args[1])
			if err != nil {
				return err
			}
			// Nothing is written unless all of it has arrived.
			var content bytes.Buffer
			if err := c.CopyAttachment(ctx, task, attachment.ID, &content); err != nil {
				return err
			}
			file := args[2]
			if isFolder(file) {
				file = filepath.Join(file, args[1]+extensions[attachment.Type])
			}
			if err := os.WriteFile(file, content.Bytes(), 0o644); err != nil {
				return err
			}
			a.out.printf(plain, "saved %s\n", file)
			return nil
		}),
	}
}

// extensions go by the type, since a model has chosen the path.
var extensions = map[string]string{
	"image/png": ".png", "image/jpeg": ".jpg", "image/gif": ".gif", "image/webp": ".webp",
	protocol.TypePDF: ".pdf", protocol.TypeText: ".txt",
}

func findAttachment(
	ctx context.Context, c *kubeclient.Client, task *v1alpha1.AgentTask, id string,
) (found protocol.Attachment, err error) {
	err = c.Transcript(ctx, task, false, func(lines []viewmodel.Line) error {
		for _, line := range lines {
			for _, attachment := range line.Attachments {
				if attachment.ShortID() == id {
					found = attachment
				}
			}
		}
		return nil
	})
	if err == nil && found.ID == "" {
		err = fmt.Errorf("task %s has no attachment %.70q; kubectl belay logs shows their IDs", task.Name, id)
	}
	return found, err
}
