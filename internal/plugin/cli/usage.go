package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
)

const formatCSV = "csv"

// usageOptions are the flags of the command usage.
type usageOptions struct {
	by         []string
	from, to   string
	everywhere bool
}

func (a *app) usage() *cobra.Command {
	var options usageOptions
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show what was spent on models, deleted runs included",
		Example: `  kubectl belay usage
  kubectl belay usage --by person,model --from 2027-01-01 --to 2027-03-31
  kubectl belay usage -A --by namespace,day -o csv`,
		Args: arguments(0, 0),
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&options.by, "by", nil,
		"Any of "+strings.Join(groupingNames(), ", ")+" (default template,model, and namespace too with -A)")
	flags.StringVar(&options.from, "from", "", "The first day, in UTC (default the first of the month of --to)")
	flags.StringVar(&options.to, "to", "", "The last day, in UTC (default today)")
	flags.BoolVarP(&options.everywhere, "all-namespaces", "A", false, "Read all the namespaces that you may view")
	complete := cobra.FixedCompletions(groupingNames(), cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("by", complete))
	format := outputFlag(cmd, "table", formatJSON, formatCSV)

	var query kubeclient.UsageQuery
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		query, err = options.query(time.Now())
		return err
	}
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, _ []string) error {
		report, err := a.readUsage(ctx, c, query, options.everywhere)
		switch {
		case err != nil:
			return err
		case format.json():
			return printJSON(a.out, "  ", report)
		case format.value == formatCSV:
			return printUsageCSV(a.out, report)
		}
		printUsageTable(a.out, report)
		return nil
	})
	return cmd
}

func groupingNames() (names []string) {
	for _, grouping := range protocol.Groupings {
		names = append(names, string(grouping))
	}
	return names
}

func (o usageOptions) query(now time.Time) (query kubeclient.UsageQuery, err error) {
	query.To, err = time.Parse(time.DateOnly, cmp.Or(o.to, now.UTC().Format(time.DateOnly)))
	if err != nil {
		return query, fmt.Errorf("--to is %q; write a day such as 2027-01-31", o.to)
	}
	firstOfMonth, _ := v1alpha1.PeriodMonth.Around(query.To)
	query.From, err = time.Parse(time.DateOnly, cmp.Or(o.from, firstOfMonth.Format(time.DateOnly)))
	if err != nil {
		return query, fmt.Errorf("--from is %q; write a day such as 2027-01-01", o.from)
	}
	if query.From.After(query.To) {
		return query, fmt.Errorf("--from %s is after the last day, %s", o.from, query.To.Format(time.DateOnly))
	}
	query.By, err = o.groupings()
	return query, err
}

func (o usageOptions) groupings() (groupings []protocol.Grouping, err error) {
	for _, name := range o.by {
		grouping := protocol.Grouping(name)
		if !slices.Contains(protocol.Groupings, grouping) {
			return nil, fmt.Errorf("--by is %q; use any of %s", name, strings.Join(groupingNames(), ", "))
		}
		if !slices.Contains(groupings, grouping) {
			groupings = append(groupings, grouping)
		}
	}
	switch {
	case len(groupings) == 0 && o.everywhere:
		return []protocol.Grouping{protocol.ByNamespace, protocol.ByTemplate, protocol.ByModel}, nil
	case len(groupings) == 0:
		return []protocol.Grouping{protocol.ByTemplate, protocol.ByModel}, nil
	case slices.Contains(groupings, protocol.ByRun) && !slices.Contains(groupings, protocol.ByPerson):
		// A run has one starter, so this adds a column and splits no row.
		return append(groupings, protocol.ByPerson), nil
	}
	return groupings, nil
}

func (a *app) readUsage(
	ctx context.Context, c *kubeclient.Client, query kubeclient.UsageQuery, everywhere bool,
) (report viewmodel.UsageReport, err error) {
	var rows []protocol.UsageRow
	var forbidden []string
	if everywhere {
		rows, forbidden, err = c.UsageEverywhere(ctx, query)
	} else {
		rows, err = c.Usage(ctx, query)
	}
	if len(forbidden) > 0 {
		a.err.printf(yellow, "Left out, since you lack the view role there: %s\n", viewmodel.Few(forbidden, 5))
	}
	report = viewmodel.UsageReport{
		From: query.From.Format(time.DateOnly), To: query.To.Format(time.DateOnly), By: query.By,
	}
	report.SetRows(rows)
	return report, err
}
