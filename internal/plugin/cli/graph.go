package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/resource"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/plugin/viewmodel"
)

func (a *app) graph() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "graph WORKFLOW | --template NAME | -f FILE",
		Short:   "Print a workflow's graph for Mermaid or Graphviz",
		Example: "  kubectl belay graph -f report.yaml\n  kubectl belay graph report -o dot | dot -Tsvg > report.svg",
		Args:    arguments(0, 1), ValidArgsFunction: a.completion(listRoots),
	}
	files := fileFlags(cmd)
	format := outputFlag(cmd, "mermaid", "dot", formatJSON)
	template := cmd.Flags().String("template", "", "Print the workflow of this AgentWorkflowTemplate")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("template", a.completion(listTemplates)))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		fromFile := len(files.Filenames) > 0 || files.Kustomize != ""
		var overview *viewmodel.Overview
		var err error
		switch {
		case len(args) == 1 && !fromFile && *template == "":
			overview, err = a.liveOverview(cmd.Context(), args[0])
		case len(args) == 0 && !fromFile && *template != "":
			overview, err = a.liveTemplateOverview(cmd.Context(), *template)
		case len(args) == 0 && fromFile && *template == "":
			overview, err = a.fileOverview(cmd.Context(), files)
		default:
			return errors.New("name either a workflow or, with -f, a file or, with --template, a template")
		}
		switch {
		case err != nil:
			return err
		case format.json():
			return printJSON(a.out, "  ", overview)
		case format.value == "dot":
			printDOT(a.out, overview)
		default:
			printMermaid(a.out, overview)
		}
		return nil
	}
	return cmd
}

func (a *app) liveOverview(ctx context.Context, ref string) (*viewmodel.Overview, error) {
	c, err := a.connect()
	if err != nil {
		return nil, err
	}
	root, err := c.FindRoot(ctx, ref)
	if err != nil {
		return nil, err
	}
	overview, err := c.Overview(ctx, root)
	if overview.Warning != "" {
		a.err.printf(plain, "warning: the graph lacks who created which task: %s\n", overview.Warning)
	}
	return overview, err
}

func (a *app) fileOverview(ctx context.Context, files *resource.FilenameOptions) (*viewmodel.Overview, error) {
	documents, err := a.read(ctx, files)
	if err != nil {
		return nil, err
	}
	var overviews []*viewmodel.Overview
	for _, d := range documents {
		switch object := d.Object.(type) {
		case *v1alpha1.AgentWorkflow:
			overviews = append(overviews, viewmodel.NewOverview(object, nil))
		case *v1alpha1.AgentWorkflowTemplate:
			overviews = append(overviews, templateOverview(object))
		}
	}
	if len(overviews) != 1 {
		return nil, fmt.Errorf("a graph is of one AgentWorkflow or AgentWorkflowTemplate, and the files hold %d",
			len(overviews))
	}
	return overviews[0], nil
}

func (a *app) liveTemplateOverview(ctx context.Context, name string) (*viewmodel.Overview, error) {
	c, err := a.connect()
	if err != nil {
		return nil, err
	}
	template, err := c.Template(ctx, name)
	if err != nil {
		return nil, err
	}
	return templateOverview(template), nil
}

// templateOverview is that of a run which has not started.
func templateOverview(template *v1alpha1.AgentWorkflowTemplate) *viewmodel.Overview {
	run := &v1alpha1.AgentWorkflow{Namespace: template.Namespace, Name: template.Name, Spec: template.Spec.Workflow}
	return viewmodel.NewOverview(run, nil)
}

// fills are the colours of nodes, by phase.
var fills = map[v1alpha1.Phase]string{
	v1alpha1.Running:      "#cfe3ff",
	v1alpha1.WaitingInput: "#ffe9b3",
	v1alpha1.Suspended:    "#ffe9b3",
	v1alpha1.Completed:    "#c9f0d3",
	v1alpha1.Failed:       "#ffd0cc",
	v1alpha1.Cancelled:    "#e6d9f5",
	v1alpha1.Skipped:      "#eeeeee",
}

// node has its label as lines. Both languages get only made-up ids, so that no name is a keyword.
type node struct {
	id, fill string
	label    []string
}

func nodesOf(overview *viewmodel.Overview) (nodes []node, ids map[string]string) {
	ids = map[string]string{}
	add := func(name, fill string, label ...string) {
		ids[name] = fmt.Sprint("n", len(nodes))
		nodes = append(nodes, node{ids[name], fill, label})
	}
	for _, task := range overview.Tasks {
		round := task.Current()
		label := []string{plan.OneLine(task.Title, 80)}
		if round.Name != "" {
			label = append(label, cmp.Or(plan.OneLine(round.Outcome, 80), string(round.Phase)))
		}
		if round.Round > 1 {
			label[1] += fmt.Sprintf(", round %d", round.Round)
		}
		add(task.ID, fills[round.Phase], label...)
	}
	for _, edge := range overview.Edges() {
		for _, end := range []string{edge.From, edge.To} {
			if ids[end] == "" {
				add(end, "", end)
			}
		}
	}
	return nodes, ids
}

func printMermaid(s *screen, overview *viewmodel.Overview) {
	// Mermaid reads HTML, Markdown and its own directives within quotes, but never within an entity.
	quote := func(lines ...string) string {
		var text strings.Builder
		for i, line := range lines {
			if i > 0 {
				text.WriteString("<br>")
			}
			for _, r := range line {
				if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" ,.-", r) {
					text.WriteRune(r)
				} else {
					fmt.Fprintf(&text, "#%d;", r)
				}
			}
		}
		return `"` + text.String() + `"`
	}
	nodes, ids := nodesOf(overview)
	s.print(plain, "flowchart LR\n")
	for _, n := range nodes {
		s.printf(plain, "  %s[%s]\n", n.id, quote(n.label...))
		if n.fill != "" {
			s.printf(plain, "  style %s fill:%s,color:#000\n", n.id, n.fill)
		}
	}
	for _, edge := range overview.Edges() {
		if edge.Label == "" {
			s.printf(plain, "  %s --> %s\n", ids[edge.From], ids[edge.To])
		} else {
			s.printf(plain, "  %s -.->|%s| %s\n", ids[edge.From], quote(edge.Label), ids[edge.To])
		}
	}
}

func printDOT(s *screen, overview *viewmodel.Overview) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;", "\n", `\n`)
	quote := func(lines ...string) string {
		return `"` + escape.Replace(escapeControls(strings.Join(lines, "\n"))) + `"`
	}
	nodes, ids := nodesOf(overview)
	s.printf(plain, "digraph %s {\n  rankdir=LR\n", quote(overview.Name))
	s.print(plain, "  node [shape=box, style=\"rounded,filled\", fontname=\"sans-serif\"]\n")
	for _, n := range nodes {
		s.printf(plain, "  %s [label=%s, fillcolor=%q]\n", n.id, quote(n.label...), cmp.Or(n.fill, "white"))
	}
	for _, edge := range overview.Edges() {
		if edge.Label == "" {
			s.printf(plain, "  %s -> %s\n", ids[edge.From], ids[edge.To])
		} else {
			s.printf(plain, "  %s -> %s [label=%s, style=dashed]\n", ids[edge.From], ids[edge.To], quote(edge.Label))
		}
	}
	s.print(plain, "}\n")
}
