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
		Use:   "cp WORKFLOW:PATH DESTINATION",
		Short: "Copy a file or folder out of a workflow's workspace",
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
			options.Path = path.Clean(source)
			if !path.IsAbs(source) {
				options.Path = path.Join(protocol.WorkspaceDir, source)
			}
			pack := func(ctx context.Context, out io.Writer) error { return c.Pack(ctx, root, options, out) }
			return transfer(ctx, pack, a.extractionOf(options.Path, args[1]))
		}),
	}
	cmd.Flags().StringVar(&options.Image, "image", "",
		"Belay's runner image. Needed only for a claim that Belay did not make")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", 2*time.Minute, "How long to wait for the Pod to start")
	return cmd
}

// extractionOf decides where a path of the workspace goes, by the rules of cp(1).
func (a *app) extractionOf(source, destination string) *extraction {
	x := &extraction{target: destination}
	x.skipped = func(name, why string) { a.err.printf(plain, "warning: left out %q: %s\n", name, why) }
	if source != protocol.WorkspaceDir {
		x.base = path.Base(source)
		if isFolder(destination) {
			x.target = filepath.Join(destination, x.base)
		}
	}
	x.target = cmp.Or(x.target, ".")
	return x
}

// isFolder reports whether a name is that of a folder, or ends with a slash.
func isFolder(name string) bool {
	if name != "" && os.IsPathSeparator(name[len(name)-1]) {
		return true
	}
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// transfer extracts an archive while it is packed.
func transfer(ctx context.Context, pack func(context.Context, io.Writer) error, x *extraction) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	reader, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := pack(ctx, writer)
		packed <- cmp.Or(writer.CloseWithError(err), err)
	}()
	// Extraction reads to the end, so it fails whenever packing does.
	err := x.extract(reader)
	stop()
	_ = reader.Close()
	packErr := <-packed
	if errors.Is(packErr, context.Canceled) || errors.Is(err, packErr) {
		return err
	}
	return errors.Join(err, packErr)
}
