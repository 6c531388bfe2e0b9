package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/manifest"
	"belay.dev/belay/internal/plugin/viewmodel"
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
func (a *app) read(ctx context.Context, files *resource.FilenameOptions) ([]*manifest.Document, error) {
	if len(files.Filenames) == 0 && files.Kustomize == "" {
		return nil, errors.New("name a file with -f, or a kustomization with -k")
	}
	documents, err := manifest.Read(ctx, *files, a.streams.In)
	invalid := 0
	for _, d := range documents {
		invalid += min(len(d.Faults), 1)
		for _, fault := range d.Faults {
			a.err.printf(plain, "%s: %s: %s\n", d.Source, d.Ref(), fault)
		}
	}
	if invalid > 0 {
		return nil, fmt.Errorf("invalid objects: %d of %d", invalid, len(documents))
	}
	return documents, err
}

func (a *app) validate() *cobra.Command {
	cmd := &cobra.Command{
		Use: "validate -f FILE", Short: "Check files without a cluster, by the API server's and the controller's rules",
		Args: arguments(0, 0),
	}
	files := fileFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		documents, err := a.read(cmd.Context(), files)
		if err == nil && !slices.ContainsFunc(documents, func(d *manifest.Document) bool { return d.Object != nil }) {
			return errors.New("the files hold none of Belay's objects")
		}
		for _, d := range documents {
			for _, warning := range d.Warnings {
				a.err.printf(plain, "warning: %s: %s: %s\n", d.Source, d.Ref(), warning)
			}
			if d.Object != nil {
				a.out.printf(plain, "%s is valid\n", d.Ref())
			}
		}
		return err
	}
	return cmd
}

func (a *app) run() *cobra.Command {
	cmd := &cobra.Command{
		Use: "run -f FILE", Short: "Apply files, follow their work, and print the result",
		Long: `Check and apply files, follow their workflows, tasks and jobs, and print the results.

Progress goes to standard error. The exit code is 0 if all of the work succeeds. Interrupting
this command leaves the work running, and running it again follows the same work.`,
		Args: arguments(0, 0),
	}
	files, format := fileFlags(cmd), outputFlag(cmd, "text", formatJSON)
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
			results, failures = append(results, more...), errors.Join(failures, err)
		}
		if format.json() {
			return errors.Join(failures, printJSON(a.out, "  ", results))
		}
		printResults(a.out, results, false)
		return failures
	})
	return cmd
}

func notWork(d *manifest.Document) bool {
	return d.Object == nil || !slices.Contains(kubeclient.AllKinds, d.Raw.GetKind())
}

// apply leaves the work for last, so that it finds its models and Secrets.
func (a *app) apply(ctx context.Context, c *kubeclient.Client, documents []*manifest.Document) error {
	var support, work []*manifest.Document
	for _, d := range documents {
		if own := d.Raw.GetNamespace(); own != "" && *a.kube.Namespace != "" && own != c.Namespace {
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
		board, err := follow(ctx, c, latest, a.err, stillApplied)
		if err != nil {
			return nil, err
		}
		if !board.Succeeded() {
			return nil, fmt.Errorf("%s is %s", board.Ref(), viewmodel.Describe(board.Standing))
		}
		if board.Phase == v1alpha1.Skipped {
			return nil, nil
		}
		results, failure := resultsOf(ctx, c, board.Root)

		// Reading the results takes several requests. They count only if the object stayed as it was meanwhile.
		latest, err = c.Reread(ctx, applied)
		if err != nil {
			return nil, err
		}
		if latest.GetResourceVersion() == board.Root.GetResourceVersion() {
			return results, failure
		}
	}
}
