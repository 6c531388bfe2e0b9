package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/storedfiles"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// excerptPatience is how long evidence may hold up a command that is mainly for something else.
const excerptPatience = 15 * time.Second

// extent bounds what is shown of the evidence.
type extent struct{ results, said, outputLines, files, patchLines int }

var (
	excerpt = extent{results: 10, said: 10, outputLines: 40, files: 50, patchLines: 300}
	whole   = extent{math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt}
)

func (a *app) evidence() *cobra.Command {
	return &cobra.Command{
		Use:   "evidence TASK",
		Short: "Show all that a question is about: its blockers' outputs, and the diff of the files",
		Args:  arguments(1, 1), ValidArgsFunction: a.completeName(kubeclient.WorkflowsOrTasks),
		RunE: a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
			task, err := c.FindAsking(ctx, args[0])
			if err != nil {
				return err
			}
			p := &evidencePrinter{screen: a.out, extent: whole}
			p.question(task)
			p.all(ctx, c, task)
			return p.failure
		}),
	}
}

// evidencePrinter prints what a question is about.
type evidencePrinter struct {
	*screen
	extent
	// printed is true once it has printed anything but the question, and cut once it has left something out.
	printed, cut bool
	// failure is what could not be read.
	failure error
}

// printExcerpt prints the start of the evidence for a question with outcomes, and reports whether there is any.
func printExcerpt(ctx context.Context, c *kubeclient.Client, s *screen, task *v1alpha1.AgentTask) bool {
	if task.Status.Question == nil || len(task.Status.Question.Outcomes) == 0 {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, excerptPatience)
	defer cancel()
	p := &evidencePrinter{screen: s, extent: excerpt}
	p.all(ctx, c, task)
	if p.failure != nil {
		s.printf(yellow, "\nwarning: the evidence is not complete: %s\n", flatten.Replace(p.failure.Error()))
	}
	if p.cut {
		s.printf(yellow, "\nThat is only a part. To see all of it: kubectl belay evidence %s\n", task.Name)
	}
	return p.printed || p.failure != nil
}

func (p *evidencePrinter) question(task *v1alpha1.AgentTask) {
	if question := task.Status.Question; question != nil {
		p.printf(yellow, "%s asks:\n", task.Name)
		p.block("  │ ", question.Text)
	}
}

func (p *evidencePrinter) all(ctx context.Context, c *kubeclient.Client, task *v1alpha1.AgentTask) {
	for _, blocker := range task.Spec.BlockedBy {
		if p.results == 0 {
			p.cut = true
			break
		}
		results, err := c.BlockerResults(ctx, blocker)
		p.failure = cmp.Or(p.failure, err)
		p.outputs(results)
	}
	said, err := c.Said(ctx, task)
	// The words of a person's task that blocks this one are its output, and so have been printed.
	p.remarks(slices.DeleteFunc(said, func(step viewmodel.Step) bool {
		return step.Output != "" && slices.Contains(task.Spec.BlockedBy, step.Task)
	}))
	p.failure = cmp.Or(p.failure, err, p.changes(ctx, c, task))
}

// remarks prints the latest things that people have said.
func (p *evidencePrinter) remarks(steps []viewmodel.Step) {
	shown := steps[max(len(steps)-p.said, 0):]
	p.cut = p.cut || len(shown) < len(steps)
	for _, step := range shown {
		by := cmp.Or(step.By, &statelog.Actor{})
		if step.Answer == nil {
			p.heading("Told to %s by %s", cmp.Or(step.Task, step.ID), by)
			p.block("  │ ", p.firstLines(step.Told, p.outputLines))
			continue
		}
		p.heading("Answer on %s by %s%s", step.Task, by, unit(step.Answer.Outcome, " (%s)"))
		p.block("  │ ", p.firstLines(step.Answer.Text, p.outputLines))
	}
}

func (p *evidencePrinter) heading(format string, args ...any) {
	p.printed = true
	p.printf(bold, "\n%s:\n", flatten.Replace(fmt.Sprintf(format, args...)))
}

func (p *evidencePrinter) outputs(results []kubeclient.Result) {
	for _, result := range results {
		if p.results == 0 {
			p.cut = true
			return
		}
		p.results--
		switch {
		case result.Failed:
			p.heading("%s has failed", result.Task)
		case result.Outcome != "":
			p.heading("Output of %s (%s)", result.Task, result.Outcome)
		default:
			p.heading("Output of %s", result.Task)
		}
		p.block("  │ ", p.firstLines(result.Output, p.outputLines))
	}
}

// firstLines returns at most so many lines of a text. Long lines count as several.
func (p *evidencePrinter) firstLines(text string, most int) string {
	const bytesPerLine = 200
	if most >= len(text) {
		return text
	}
	lines := strings.SplitAfterN(protocol.Cut(text, most*bytesPerLine), "\n", most+1)
	start := strings.Join(lines[:min(len(lines), most)], "")
	if start == text {
		return text
	}
	p.cut = true
	return strings.TrimSuffix(start, "\n") + "\n[…]\n"
}

// changes lists the files first, so that a long diff at the top hides none of the others.
func (p *evidencePrinter) changes(ctx context.Context, c *kubeclient.Client, task *v1alpha1.AgentTask) error {
	versions, err := c.EvidenceVersions(ctx, task)
	if err != nil || versions.After == "" && versions.Behind == "" {
		return err
	}
	work := &storedWork{Versions: versions, object: task, store: c.StoreOf(task)}
	var changes []storedfiles.FileChange
	err = work.eachChange(ctx, nil, func(change storedfiles.FileChange) error {
		changes = append(changes, change)
		return nil
	})
	if err != nil {
		return err
	}

	p.heading("Changed files (%d)", len(changes))
	shown := changes[:min(len(changes), p.files)]
	p.cut = p.cut || len(shown) < len(changes)
	for _, change := range shown {
		p.printf(plain, "  %s\n", change.NameStatus())
	}
	for _, change := range shown {
		if p.patchLines <= 0 {
			p.cut = true
			break
		}
		patch, err := change.Patch(ctx, work.blobs)
		if err != nil {
			return err
		}
		p.print(plain, "\n")
		printPatch(p.screen, p.firstLines(patch, p.patchLines), false)
		p.patchLines -= strings.Count(patch, "\n")
	}
	if versions.Behind != "" {
		return errors.New("these may not be the last files: " + versions.Behind)
	}
	return nil
}

// evidenceShower returns a function that prints the evidence of an overview's first few questions, once for each.
// It calls before ahead of each.
func evidenceShower(ctx context.Context, c *kubeclient.Client, s *screen, before func()) func(*viewmodel.Overview) {
	const most = 3
	type questionKey struct {
		task types.UID
		id   int32
	}
	shown := map[questionKey]bool{}
	return func(overview *viewmodel.Overview) {
		open := 0
		for _, task := range overview.Tasks {
			round := task.Current()
			if round.Question == nil || open == most {
				continue
			}
			open++
			key := questionKey{round.UID, round.Question.ID}
			if shown[key] {
				continue
			}
			object, err := c.FindTask(ctx, round.Ref())
			if err == nil {
				shown[key] = true
				before()
				printExcerpt(ctx, c, s, object)
			}
		}
	}
}

// confirm shows the evidence for an answer that is about to be given. At a terminal, it then asks whether to go on.
func (a *app) confirm(
	ctx context.Context, c *kubeclient.Client, task *v1alpha1.AgentTask, answer v1alpha1.Answer, yes bool,
) error {
	if err := c.CheckAnswer(ctx, task, answer); err != nil {
		return err
	}
	hasEvidence := printExcerpt(ctx, c, a.err, task)
	in, isFile := a.streams.In.(*os.File)
	if !hasEvidence || yes || a.err.terminal == nil || !isFile || !term.IsTerminal(int(in.Fd())) {
		return a.err.Flush()
	}
	a.err.print(plain, "\n")
	(&evidencePrinter{screen: a.err}).question(task)
	a.err.printf(bold, "Answer %s? [y/N] ", answer.Outcome)
	if err := a.err.Flush(); err != nil {
		return err
	}
	// A read of the terminal cannot be interrupted, so it is left behind if the command is.
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n') // The end of the input means no.
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case reply := <-typed:
		if reply != "y" && reply != "yes" {
			return fmt.Errorf("task %s was not answered", task.Name)
		}
		return nil
	}
}
