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
	"belay.dev/belay/internal/plugin/storedfiles"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// Where cp takes the files from.
const (
	fromNewest = "newest"
	fromStore  = "store"
	fromVolume = "volume"
)

// copying is one call of cp.
type copying struct {
	kubeclient.CopyOptions
	from string
}

// packer writes a tar archive.
type packer func(context.Context, io.Writer) error

func (a *app) cp() *cobra.Command {
	var options copying
	cmd := &cobra.Command{
		Use:   "cp WORKFLOW[/TASK]:PATH DESTINATION",
		Short: "Copy a file or folder out of a workflow's files, or as a task left it",
		Long: `Copy a file or folder out of a workflow's files, or as a task left it.

It comes from the manager's store. Where only the volume has the newest files, it comes from there, through a Pod
that is started with your rights.

If DESTINATION is a folder or ends with a slash, the copy goes into it. Links that lead out of the
copy are left out.`,
		Example: "  kubectl belay cp report:report.md .\n  kubectl belay cp report/write:. ./draft",
		Args:    arguments(2, 2),
		RunE: a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
			ref, source, ok := strings.Cut(args[0], ":")
			if !ok {
				return fmt.Errorf("write the source as WORKFLOW:PATH, or as %s:. for the whole workspace", args[0])
			}
			at, err := withinWorkspace(source)
			if err != nil {
				return err
			}
			// The absolute form cannot be taken for a flag.
			options.Path = path.Join(protocol.WorkspaceDir, at)
			x := a.extractionOf(options.Path, args[1])
			pack, err := a.packerOf(ctx, c, ref, at, options, x)
			if err != nil {
				return err
			}
			return transfer(ctx, pack, x)
		}),
	}
	cmd.Flags().StringVar(&options.from, "from", fromNewest, "Where to take the files from: newest, store or volume")
	cmd.Flags().StringVar(&options.Image, "image", "",
		"Belay's runner image. Needed only for a claim that Belay did not make")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", 2*time.Minute, "How long to wait for a Pod to start")
	return cmd
}

// packerOf chooses between the store and the volume.
func (a *app) packerOf(
	ctx context.Context, c *kubeclient.Client, ref, at string, options copying, x *extraction,
) (packer, error) {
	object, err := c.Find(ctx, ref, kubeclient.WorkflowsOrTasks)
	if err != nil {
		return nil, err
	}
	volume := func(ctx context.Context, out io.Writer) error { return c.Pack(ctx, object, options.CopyOptions, out) }
	switch options.from {
	case fromVolume:
		return volume, nil
	case fromNewest, fromStore:
	default:
		return nil, fmt.Errorf("--from is %q, and must be newest, store or volume", options.from)
	}

	mayUseVolume := options.from == fromNewest && kubeclient.HasVolume(object)
	work, err := storedOf(ctx, c, object)
	// The volume can be read even while the manager is down.
	storeIsCurrent := err == nil && work.After != "" && work.Behind == ""
	if mayUseVolume && !storeIsCurrent {
		return volume, nil
	}
	if err != nil {
		return nil, err
	}
	entry, err := work.find(ctx, at, storedfiles.Follow)
	storeHasIt := err == nil && entry.Kind != snapshot.Skipped
	switch {
	case mayUseVolume && errors.Is(err, errNotStored):
		return nil, fmt.Errorf("%w; --from volume looks on its volume", err)
	case mayUseVolume && !storeHasIt:
		return volume, nil
	case err != nil:
		return nil, err
	case entry.Kind == snapshot.Skipped:
		return nil, fmt.Errorf("%q is not in the store: it was excluded, or could not be read", at)
	}
	a.warnIfBehind(work)
	return func(ctx context.Context, out io.Writer) error {
		return storedfiles.Archive(ctx, work.blobs, entry, x.base, out)
	}, nil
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
func transfer(ctx context.Context, pack packer, x *extraction) error {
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
