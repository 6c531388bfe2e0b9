package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// outputFormat is the value of --output.
type outputFormat struct {
	value   string
	options []string
}

const formatJSON = "json"

// outputFlag adds --output, which defaults to the first of the options.
func outputFlag(cmd *cobra.Command, options ...string) *outputFormat {
	f := &outputFormat{options[0], options}
	cmd.Flags().VarP(f, "output", "o", "One of "+strings.Join(options, ", "))
	complete := cobra.FixedCompletions(options, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", complete))
	return f
}

func (f *outputFormat) String() string { return f.value }
func (f *outputFormat) Type() string   { return "format" }
func (f *outputFormat) json() bool     { return f.value == formatJSON }

func (f *outputFormat) Set(value string) error {
	if !slices.Contains(f.options, value) {
		return fmt.Errorf("use one of %s", strings.Join(f.options, ", "))
	}
	f.value = value
	return nil
}
