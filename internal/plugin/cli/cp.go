package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/protocol"
)

func (a *app) cp() *cobra.Command {
	var options kubeclient.CopyOptions
	cmd := &cobra.Command{
		Use: "cp WORKFLOW:PATH DESTINATION", Short: "Copy a file or folder out of a workflow's workspace",
		Long: `Copy a file or folder out of a workflow's workspace, through a Pod that is started with your rights.

If DESTINATION is a folder or ends with a slash, the copy goes into it. Links that lead out of the
copy are left out.`,
		Example: "  kubectl belay cp report:report.md .\n  kubectl belay cp report:. ./everything",
		Args:    arguments(2, 2),
		RunE: a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
			ref, source, ok := strings.Cut(args[0], ":")
			if !ok {
				return fmt.Errorf("write the source as WORKFLOW:PATH, or as %s:. for the whole workspace", args[0])
			}
			root, err := c.FindRoot(ctx, ref)
			if err != nil {
				return err
			}
			// The absolute form cannot be taken for a flag.
			if options.Path = path.Clean(source); !path.IsAbs(source) {
				options.Path = path.Join(protocol.WorkspaceDir, source)
			}
			x := extraction{target: args[1], skipped: func(name, why string) { a.err.printf(plain, "warning: left out %q: %s\n", name, why) }}
			if options.Path != protocol.WorkspaceDir {
				x.base = path.Base(options.Path)
				if info, err := os.Stat(x.target); err == nil && info.IsDir() || x.target != "" && os.IsPathSeparator(x.target[len(x.target)-1]) {
					x.target = filepath.Join(x.target, x.base)
				}
			}
			x.target = cmp.Or(x.target, ".")

			ctx, stop := context.WithCancel(ctx)
			defer stop()
			archive, packed := io.Pipe()
			done := make(chan error, 1)
			go func() {
				err := c.Pack(ctx, root, options, packed)
				done <- cmp.Or(packed.CloseWithError(err), err)
			}()
			// Extraction reads to the end, so it fails whenever packing does.
			err = x.extract(archive)
			stop()
			_ = archive.Close()
			if failure := <-done; !errors.Is(failure, context.Canceled) && !errors.Is(err, failure) {
				err = errors.Join(err, failure)
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&options.Image, "image", "", "Belay's runner image. Needed only for a claim that Belay did not make")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", 2*time.Minute, "How long to wait for the Pod to start")
	return cmd
}
