package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/plugin/manifest"
)

func (a *app) validate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate -f FILE",
		Short: "Check files without a cluster, by the API server's and the controller's rules",
		Args:  arguments(0, 0),
	}
	files := fileFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		documents, err := a.read(cmd.Context(), files)
		if err != nil {
			return err
		}
		documents = slices.DeleteFunc(documents, func(d *manifest.Document) bool { return d.Object == nil })
		if len(documents) == 0 {
			return errors.New("the files hold none of Belay's objects")
		}
		for _, d := range documents {
			for _, warning := range d.Warnings {
				a.err.printf(plain, "warning: %s: %s: %s\n", d.Source, d.Ref(), warning)
			}
			a.out.printf(plain, "%s is valid\n", d.Ref())
		}
		return nil
	}
	return cmd
}
