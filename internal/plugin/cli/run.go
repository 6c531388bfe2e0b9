package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/manifest"
	"belay.dev/belay/internal/plugin/viewmodel"
)

func (a *app) run() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run -f FILE",
		Short: "Apply files, follow their work, and print the result",
		Long: `Check and apply files, follow their workflows, tasks and jobs, and print the results.

Progress goes to standard error. The exit code is 0 if all of the work succeeds. Interrupting
this command leaves the work running, and running it again follows the same work.`,
		Args: arguments(0, 0),
	}
	files := fileFlags(cmd)
	format := outputFlag(cmd, "text", formatJSON)
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, _ []string) error {
		documents, err := a.read(ctx, files)
		if err != nil {
			return err
		}
		if err := a.apply(ctx, c, documents); err != nil {
			return err
		}
		results := []kubeclient.Result{}
		var failures error
		for _, d := range slices.DeleteFunc(documents, notWork) {
			more, err := a.await(ctx, c.In(d.Raw.GetNamespace()), d)
			if ctx.Err() != nil {
				a.err.printf(plain, "\nThe work goes on. To end it: kubectl belay cancel %s\n", d.Ref())
				return ctx.Err()
			}
			results = append(results, more...)
			failures = errors.Join(failures, err)
		}
		if format.json() {
			return errors.Join(failures, printJSON(a.out, "  ", results))
		}
		printResults(a.out, results, false)
		return failures
	})
	return cmd
}

// notWork reports whether a document is anything but a workflow, a task or a job.
func notWork(d *manifest.Document) bool {
	return d.Object == nil || !slices.Contains(kubeclient.AllKinds, d.Raw.GetKind())
}

// apply leaves the work for last, so that it finds its models and Secrets.
func (a *app) apply(ctx context.Context, c *kubeclient.Client, documents []*manifest.Document) error {
	var support, work []*manifest.Document
	for _, d := range documents {
		own := d.Raw.GetNamespace()
		if own != "" && *a.kube.Namespace != "" && own != c.Namespace {
			return fmt.Errorf("%s is for namespace %s, but --namespace is %s", d.Ref(), own, c.Namespace)
		}
		if job, ok := d.Object.(*v1alpha1.BackgroundJob); ok {
			if err := c.In(cmp.Or(job.Namespace, c.Namespace)).CheckNotStarted(ctx, job); err != nil {
				return err
			}
		}
		if notWork(d) {
			support = append(support, d)
		} else {
			work = append(work, d)
		}
	}
	if len(work) == 0 {
		return errors.New("the files hold no AgentWorkflow, AgentTask or BackgroundJob to run")
	}
	for _, d := range slices.Concat(support, work) {
		if err := c.Apply(ctx, d.Raw); err != nil {
			return fmt.Errorf("applying %s: %w", d.Ref(), err)
		}
		a.err.printf(plain, "%s applied\n", d.Ref())
	}
	return a.err.Flush()
}

// await follows applied work to its end, and returns its results. It fails if the object is deleted or given other
// work first, since whatever result its name has then is not that of the file.
func (a *app) await(ctx context.Context, c *kubeclient.Client, d *manifest.Document) ([]kubeclient.Result, error) {
	applied, err := kubeclient.Typed(d.Raw)
	if err != nil {
		return nil, err
	}
	stillApplied := func(now client.Object) error { return kubeclient.CheckSameWork(applied, now) }
	latest := applied
	for {
		overview, err := follow(ctx, c, latest, a.err, stillApplied)
		if err != nil {
			return nil, err
		}
		if !overview.Succeeded() {
			return nil, fmt.Errorf("%s is %s", overview.Ref(), viewmodel.Describe(overview.Status))
		}
		if overview.Phase == v1alpha1.Skipped {
			return nil, nil
		}
		results, failure := c.Results(ctx, overview.Root)

		// Reading the results takes several requests. They count only if the object stayed as it was meanwhile.
		latest, err = c.Reread(ctx, applied)
		if err != nil {
			return nil, err
		}
		if latest.GetResourceVersion() == overview.Root.GetResourceVersion() {
			return results, failure
		}
	}
}
