package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/version"
)

type versions struct {
	Client  string `json:"client"`
	Manager string `json:"manager,omitempty"`
}

func (a *app) version() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the versions of this plugin and of the manager",
		Args:  arguments(0, 0),
	}
	format := outputFlag(cmd, "text", formatJSON)
	clientOnly := cmd.Flags().Bool("client", false, "Print only the plugin's version, which needs no cluster")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		found := versions{Client: version.String()}
		if !*clientOnly {
			found.Manager, err = a.managerVersion(cmd.Context())
		}
		if format.json() {
			return errors.Join(err, printJSON(a.out, "  ", found))
		}
		a.out.printf(plain, "Client:  %s\n", found.Client)
		if found.Manager != "" {
			a.out.printf(plain, "Manager: %s\n", found.Manager)
		}
		return err
	}
	return cmd
}

func (a *app) managerVersion(ctx context.Context) (string, error) {
	c, err := a.connect()
	if err != nil {
		return "", err
	}
	return c.ManagerVersion(ctx)
}
