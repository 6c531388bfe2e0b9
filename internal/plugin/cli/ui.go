package cli

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/spf13/cobra"

	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/webui"
)

func (a *app) ui() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a page with the namespace's workflows on localhost",
		Long: `Serve a page with the namespace's workflows on localhost, until you interrupt it.

The address that it prints holds a secret. Whoever has that, on this computer, acts with your rights.`,
		Args: arguments(0, 0),
	}
	port := cmd.Flags().Uint16("port", 0, "The port on 127.0.0.1. By default, any free one")
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, _ []string) error {
		if _, err := c.Roots(ctx); err != nil {
			return err
		}
		listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(*port))))
		if err != nil {
			return fmt.Errorf("%w; choose another --port", err)
		}
		server := webui.New(c, listener)
		a.out.printf(plain, "Open %s\n", server.URL())
		if err := a.out.Flush(); err != nil {
			return err
		}
		return server.Serve(ctx)
	})
	return cmd
}
