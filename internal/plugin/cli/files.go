package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/resource"

	"belay.dev/belay/internal/plugin/manifest"
)

func fileFlags(cmd *cobra.Command) *resource.FilenameOptions {
	files := &resource.FilenameOptions{}
	cmd.Flags().StringSliceVarP(&files.Filenames, "filename", "f", nil, `A file, a folder, or "-" for standard input`)
	cmd.Flags().BoolVarP(&files.Recursive, "recursive", "R", false, "Read folders within the folders of -f too")
	cmd.Flags().StringVarP(&files.Kustomize, "kustomize", "k", "", "A folder with a kustomization")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
	return files
}

// read returns the files' objects if none has a fault, and otherwise prints every fault.
func (a *app) read(
	ctx context.Context, files *resource.FilenameOptions, edits ...manifest.Edit,
) ([]*manifest.Document, error) {
	if len(files.Filenames) == 0 && files.Kustomize == "" {
		return nil, errors.New("name a file with -f, or a kustomization with -k")
	}
	documents, err := manifest.Read(ctx, *files, a.streams.In, edits...)
	invalid := 0
	for _, d := range documents {
		if len(d.Faults) > 0 {
			invalid++
		}
		for _, fault := range d.Faults {
			a.err.printf(plain, "%s: %s: %s\n", d.Source, d.Ref(), fault)
		}
	}
	if invalid > 0 {
		return nil, fmt.Errorf("invalid objects: %d of %d", invalid, len(documents))
	}
	return documents, err
}
