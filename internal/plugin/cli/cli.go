// Package cli is the commands of "kubectl belay".
package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/internal/plugin/kubeclient"
)

// The exit codes besides 0.
const (
	exitFailure     = 1
	exitInterrupted = 130
)

// app is what all commands share.
type app struct {
	streams  genericiooptions.IOStreams
	out, err *screen
	kube     *genericclioptions.ConfigFlags
	// system is the namespace that Belay is installed in.
	system string
}

// Run carries out a command line and returns the exit code.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	logf.SetLogger(logr.Discard())
	a := &app{
		streams: streams,
		out:     newScreen(streams.Out),
		err:     newScreen(streams.ErrOut),
		kube:    genericclioptions.NewConfigFlags(true),
	}
	root := a.root()
	root.SetArgs(args)
	err := errors.Join(root.ExecuteContext(ctx), a.out.Flush())
	code := 0
	switch {
	case err != nil && ctx.Err() != nil:
		code = exitInterrupted
	case err != nil:
		a.err.printf(plain, "error: %v\n", err)
		code = exitFailure
	}
	_ = a.err.Flush() // There is nowhere left to report a failure.
	return code
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-belay",
		Short: "Watch and steer Belay's agent workflows",
		Long: `Watch and steer Belay's agent workflows.

WORKFLOW is the name of an AgentWorkflow or of a lone AgentTask. TASK is the name of an AgentTask,
or WORKFLOW/TASK for a task's current round. Where two objects share a name, write
agentworkflow/NAME, agenttask/NAME or backgroundjob/NAME.`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl belay"},
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetOut(a.streams.Out)
	root.SetErr(a.streams.ErrOut)
	root.SetUsageTemplate(usage)
	a.kube.AddFlags(root.PersistentFlags())
	root.PersistentFlags().StringVar(&a.system, "belay-namespace", "belay-system",
		"The namespace that Belay is installed in")
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run:", []*cobra.Command{a.validate(), a.run()}},
		{"See:", []*cobra.Command{a.status(), a.logs(), a.output(), a.history(), a.graph(), a.usage(), a.ui()}},
		{"Files:", []*cobra.Command{a.ls(), a.diff(), a.cp(), a.attachment()}},
		{"Steer:", slices.Concat([]*cobra.Command{a.tell(), a.evidence()}, a.answers(), a.controls(), a.requests())},
		{"Other:", []*cobra.Command{a.version()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	cobra.CheckErr(root.RegisterFlagCompletionFunc("namespace", a.completion(listNamespaces)))
	cobra.CheckErr(root.RegisterFlagCompletionFunc("context", a.completeContext))
	return root
}

// usage leaves out kubectl's twenty flags, as kubectl's own help does.
const usage = `Usage:
  {{if .Runnable}}{{.UseLine}}{{else}}{{.CommandPath}} COMMAND{{end}}
{{if .HasExample}}
Examples:
{{.Example}}
{{end}}{{range $group := .Groups}}
{{.Title}}{{range $.Commands}}{{if eq .GroupID $group.ID}}
  {{rpad .Name .NamePadding}} {{.Short}}{{end}}{{end}}
{{end}}{{if and .HasParent .HasAvailableLocalFlags}}
Flags:
{{.LocalFlags.FlagUsages | trimTrailingWhitespaces}}
{{end}}
Every command takes kubectl's flags, such as --namespace, --context and --kubeconfig, and
--belay-namespace where Belay is not installed in belay-system.
`

func (a *app) connect() (*kubeclient.Client, error) {
	config, err := a.kube.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	config.WarningHandler = rest.NewWarningWriter(a.streams.ErrOut, rest.WarningWriterOptions{Deduplicate: true})
	namespace, _, err := a.kube.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return nil, err
	}
	return kubeclient.New(config, namespace, a.system)
}

// onlineCommand is the body of a command that needs the cluster.
type onlineCommand func(ctx context.Context, c *kubeclient.Client, args []string) error

// online returns a RunE that connects to the cluster first.
func (a *app) online(run onlineCommand) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.connect()
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, args)
	}
}

// arguments accepts between least and most, and otherwise shows the command's form.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("got %d arguments; usage: %s", len(args), cmd.UseLine())
		}
		return nil
	}
}
