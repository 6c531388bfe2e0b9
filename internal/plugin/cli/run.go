package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/manifest"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/speccheck"
)

// runOptions are the flags of "run".
type runOptions struct {
	files    *resource.FilenameOptions
	template string
	// inputs are each NAME=VALUE.
	inputs []string
	// uploads are the paths of --file.
	uploads []string
	detach  bool
	timeout time.Duration
}

func (a *app) run() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run -f FILE | --template NAME",
		Short: "Apply files or start a run of a template, follow the work, and print the result",
		Long: `Check and apply files, follow their workflows, tasks and jobs, and print the results. With
--template, start a run of an AgentWorkflowTemplate and follow that.

Progress goes to standard error. The exit code is 0 if all of the work succeeds. Interrupting
this command leaves the work running. Running it again follows the same work of a file, and
starts another run of a template.`,
		Example: "  kubectl belay run -f report.yaml\n  kubectl belay run --template triage --input repo=shop --detach",
		Args:    arguments(0, 0),
	}
	options := runOptions{files: fileFlags(cmd)}
	format := outputFlag(cmd, "text", formatJSON)
	flags := cmd.Flags()
	flags.StringVar(&options.template, "template", "", "Start a run of this AgentWorkflowTemplate")
	flags.StringArrayVar(&options.inputs, "input", nil, "Set an input, as NAME=VALUE; may be repeated")
	flags.StringArrayVar(&options.uploads, "file", nil,
		"Put a file or folder into the workspace before the first task; may be repeated")
	flags.BoolVar(&options.detach, "detach", false, "Print the names of the work, and do not follow it")
	flags.DurationVar(&options.timeout, "timeout", 0, "Fail if the work has not ended by then, and leave it running")
	cmd.MarkFlagsMutuallyExclusive("detach", "timeout")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("template", a.completion(listTemplates)))

	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, _ []string) error {
		if options.timeout < 0 {
			return errors.New("--timeout must be positive")
		}
		files, err := newUpload(ctx, options.uploads)
		if err != nil {
			return err
		}
		work, err := a.start(ctx, c, options, files.id)
		if err != nil {
			return err
		}
		if err := a.sendFiles(ctx, c, work, files); err != nil {
			return err
		}
		if options.detach {
			return printStarted(a.out, work, format.json())
		}
		results, failures := a.awaitAll(ctx, c, work, options.timeout)
		if ctx.Err() != nil {
			return failures
		}
		if format.json() {
			return errors.Join(failures, printJSON(a.out, "  ", results))
		}
		printResults(a.out, results, false)
		return failures
	})
	return cmd
}

func listTemplates(ctx context.Context, c *kubeclient.Client, _ []string, _ string) ([]string, error) {
	return c.Names(ctx, kubeclient.Kinds{v1alpha1.KindTemplate})
}

func parseInputs(flags []string) (map[string]string, error) {
	inputs := map[string]string{}
	for _, flag := range flags {
		name, value, hasValue := strings.Cut(flag, "=")
		_, isRepeated := inputs[name]
		switch {
		case name == "" || !hasValue:
			return nil, fmt.Errorf("--input %.63q is not NAME=VALUE", flag)
		case isRepeated:
			return nil, fmt.Errorf("--input sets %.63q twice", name)
		case !utf8.ValidString(flag):
			return nil, fmt.Errorf("--input %.63q is not UTF-8 text", name)
		}
		inputs[name] = value
	}
	return inputs, nil
}

// start returns the workflows, tasks and jobs that it has applied or created. Each but a job is to begin with
// the stored files that have the given id, if there is one.
func (a *app) start(
	ctx context.Context, c *kubeclient.Client, options runOptions, filesID string,
) ([]client.Object, error) {
	inputs, err := parseInputs(options.inputs)
	if err != nil {
		return nil, err
	}
	hasFiles := len(options.files.Filenames) > 0 || options.files.Kustomize != ""
	switch {
	case options.template == "" && !hasFiles:
		return nil, errors.New("name a file with -f, a kustomization with -k, or a template with --template")
	case options.template == "":
		return a.startFiles(ctx, c, options.files, inputs, filesID)
	case hasFiles:
		return nil, errors.New("--template starts a template that is in the cluster; apply the files first")
	}
	run, err := c.NewRun(ctx, options.template, inputs)
	if err != nil {
		return nil, err
	}
	run.Spec.Workspace.Files = filesID
	if _, err := speccheck.Workflow(run.Spec); err != nil {
		return nil, err
	}
	if err := c.Create(ctx, run); err != nil {
		return nil, fmt.Errorf("creating a run of template %s: %w", options.template, err)
	}
	a.err.printf(plain, "%s created\n", viewmodel.Summarize(run).Ref())
	return []client.Object{run}, a.err.Flush()
}

func (a *app) startFiles(
	ctx context.Context, c *kubeclient.Client, files *resource.FilenameOptions, inputs map[string]string, filesID string,
) (work []client.Object, err error) {
	documents, err := a.read(ctx, files, manifest.WithInputs(inputs), manifest.WithFiles(filesID))
	if err != nil {
		return nil, err
	}
	hasInputs := len(inputs) > 0 || filesID != ""
	if hasInputs && !slices.ContainsFunc(documents, (*manifest.Document).TakesInputs) {
		return nil, errors.New("the files hold no AgentWorkflow or AgentTask for --input or --file")
	}
	if err := keepUsedFiles(ctx, c, documents); err != nil {
		return nil, err
	}
	if err := a.apply(ctx, c, documents); err != nil {
		return nil, err
	}
	for _, d := range slices.DeleteFunc(documents, notWork) {
		applied, err := kubeclient.Typed(d.Raw)
		if err != nil {
			return nil, err
		}
		work = append(work, applied)
	}
	return work, nil
}

// printStarted prints names that kubectl and the other commands take.
func printStarted(s *screen, work []client.Object, asJSON bool) error {
	var summaries []viewmodel.Summary
	for _, object := range work {
		summaries = append(summaries, viewmodel.Summarize(object))
	}
	if asJSON {
		return printJSON(s, "  ", summaries)
	}
	for _, summary := range summaries {
		s.printf(plain, "%s\n", summary.Ref())
	}
	return nil
}

// awaitAll follows each object in turn, for at most the timeout in all if there is one.
func (a *app) awaitAll(
	ctx context.Context, c *kubeclient.Client, work []client.Object, timeout time.Duration,
) (results []kubeclient.Result, failures error) {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the work has not ended within %s", timeout))
		defer cancel()
	}
	results = []kubeclient.Result{}
	for _, object := range work {
		more, err := a.await(ctx, c.In(object.GetNamespace()), object)
		if err != nil && ctx.Err() != nil {
			a.err.printf(plain, "\nThe work goes on. To end it: kubectl belay cancel %s\n", viewmodel.Summarize(object).Ref())
			return results, errors.Join(failures, context.Cause(ctx))
		}
		results = append(results, more...)
		failures = errors.Join(failures, err)
	}
	return results, failures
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
		return errors.New("the files hold no AgentWorkflow, AgentTask or BackgroundJob to run; " +
			`apply a template with kubectl, and start it with "run --template NAME"`)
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
func (a *app) await(ctx context.Context, c *kubeclient.Client, applied client.Object) ([]kubeclient.Result, error) {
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
