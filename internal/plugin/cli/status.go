package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
)

func (a *app) status() *cobra.Command {
	cmd := &cobra.Command{
		Use: "status WORKFLOW", Short: "Show a workflow's tasks with their phases, times, tokens and cost",
		Args: arguments(1, 1), ValidArgsFunction: a.completeRoot(),
	}
	format := outputFlag(cmd, "text", formatJSON)
	watch := cmd.Flags().BoolP("watch", "w", false, "Keep showing changes until the workflow ends")
	cmd.RunE = a.online(func(ctx context.Context, c *kubeclient.Client, args []string) error {
		root, err := c.FindRoot(ctx, args[0])
		switch {
		case err != nil:
			return err
		case *watch && format.json():
			return c.Watch(ctx, root, false, func(b *viewmodel.Board) (bool, error) {
				return b.Over(), cmp.Or(printJSON(a.out, "", b), a.out.Flush())
			})
		case *watch:
			_, err := follow(ctx, c, root, a.out, func(client.Object) error { return nil })
			return err
		}
		board, err := c.Board(ctx, root)
		switch {
		case err != nil:
			return err
		case format.json():
			return printJSON(a.out, "  ", board)
		}
		printBoard(a.out, board, time.Now(), 0)
		return nil
	})
	return cmd
}

// follow shows a board until the work ends, and returns the last one. A terminal gets one picture
// that changes, and anything else a line for each change. It stops early at a version of the root that check refuses.
func follow(ctx context.Context, c *kubeclient.Client, root client.Object, s *screen,
	check func(client.Object) error) (last *viewmodel.Board, err error) {
	var mutex sync.Mutex
	show := newChanges(s)
	erase := func() {}
	if s.terminal != nil {
		f := &frame{screen: s}
		show, erase = f.draw, f.erase
	}
	ticking, stop := context.WithCancel(ctx)
	var clock sync.WaitGroup
	clock.Go(func() {
		wait.UntilWithContext(ticking, func(context.Context) {
			mutex.Lock()
			defer mutex.Unlock()
			if last != nil && s.terminal != nil {
				show(last)
				_ = s.Flush() // the next change reports it
			}
		}, time.Second)
	})
	err = c.Watch(ctx, root, false, func(b *viewmodel.Board) (bool, error) {
		if err := check(b.Root); err != nil {
			return false, err
		}
		mutex.Lock()
		defer mutex.Unlock()
		if last = b; !b.Over() {
			show(b)
		}
		return b.Over(), s.Flush()
	})
	stop()
	if clock.Wait(); err == nil {
		erase()
		printBoard(s, last, time.Now(), 0)
	}
	return last, cmp.Or(err, s.Flush())
}

// frame is a picture on a terminal that is drawn over.
type frame struct {
	*screen
	lines int
}

func (f *frame) erase() {
	if f.lines > 0 {
		f.control(strconv.Itoa(f.lines) + "F")
		f.control("J")
	}
}

func (f *frame) draw(b *viewmodel.Board) {
	f.erase()
	f.control("?7l") // a line that wrapped would not be counted
	f.lines = printBoard(f.screen, b, time.Now(), f.height()-1)
	f.control("?7h")
}

// newChanges returns a function that prints a line for whatever has changed its standing.
func newChanges(s *screen) func(*viewmodel.Board) {
	seen := map[string]plan.Standing{}
	note := func(now viewmodel.Summary) {
		if now.Name != "" && !now.Stale && seen[now.Ref()] != now.Standing {
			seen[now.Ref()] = now.Standing
			s.printf(plain, "%s  %s  %s\n", time.Now().Format(time.TimeOnly), now.Ref(), flatten.Replace(viewmodel.Describe(now.Standing)))
		}
	}
	return func(b *viewmodel.Board) {
		for _, task := range b.Tasks {
			for _, round := range task.Rounds {
				note(round.Summary)
			}
		}
		note(b.Summary)
	}
}

// printBoard returns the number of lines that it took. With a height, it leaves out the tasks of
// least interest so as to fit.
func printBoard(s *screen, b *viewmodel.Board, now time.Time, height int) (lines int) {
	line := func(cells ...cell) {
		s.table([][]cell{slices.DeleteFunc(cells, func(c cell) bool { return c.text == "" })}, nil)
		lines++
	}
	done := 0
	var asking []viewmodel.Round
	for _, task := range b.Tasks {
		round := task.Current()
		if round.Succeeded() {
			done++
		}
		if round.Question != nil {
			asking = append(asking, round)
		}
	}
	look := looks[b.Phase]
	line(cell{b.Ref(), bold}, cell{look.mark + " " + string(b.Phase), look.style}, cell{text: elapsed(b.Summary, now)},
		cell{text: unit(tokens(b.Usage.TotalTokens), "%s tokens")}, cell{text: unit(cost(viewmodel.Cost(b.Usage)), "cost %s")})
	if why := viewmodel.Explain(b.Standing); b.Stale {
		line(cell{"The manager has not seen the latest spec yet.", yellow})
	} else if why != "" {
		line(cell{why, look.style})
	}
	if len(b.Tasks) == 0 {
		return lines
	}
	const width = 30
	filled := width * done / len(b.Tasks)
	line(cell{strings.Repeat("█", filled) + strings.Repeat("░", width-filled), look.style}, cell{text: fmt.Sprintf("%d/%d tasks", done, len(b.Tasks))})
	line()

	tasks := b.Tasks
	if height > 0 {
		asking = asking[:min(len(asking), 1)]
		tasks = fittest(tasks, max(height-lines-2-3*len(asking), 1))
	}
	rows := [][]cell{heading("  TASK", "PHASE", "TIME", "TOKENS", "COST", "AFTER", "NOTE")}
	for i, task := range tasks {
		round := task.Current()
		look, title := looks[round.Phase], plan.OneLine(task.Title, 64)
		if round.Round > 1 {
			title += fmt.Sprintf(" (round %d)", round.Round)
		}
		rows = append(rows, []cell{{text: bracket(tasks, i) + " " + title}, {look.mark + " " + string(round.Phase), look.style},
			{text: elapsed(round.Summary, now)}, {text: tokens(task.Tokens)}, {text: cost(task.Cost)},
			{after(task), faint}, {text: note(round)}})
	}
	s.table(rows, nil)
	if lines += len(rows); len(tasks) < len(b.Tasks) {
		line(cell{fmt.Sprintf("  and %d more", len(b.Tasks)-len(tasks)), faint})
	}
	if i := slices.IndexFunc(b.Tasks, func(t *viewmodel.Task) bool { return t.Current().Phase == v1alpha1.Failed }); i >= 0 && height == 0 {
		line()
		line(cell{"To see what happened: kubectl belay logs " + b.Tasks[i].Current().Ref(), faint})
	}
	for _, round := range asking {
		line()
		if who, text := (cell{round.Name + " asks:", yellow}), round.Question.Text; height > 0 || brief(text) == text {
			line(who, cell{text: brief(text)})
		} else {
			line(who)
			s.block("  │ ", text)
		}
		line(cell{"  " + howToAnswer(round), faint})
	}
	return lines
}

func howToAnswer(round viewmodel.Round) string {
	switch outcomes := round.Question.Outcomes; {
	case len(outcomes) == 0:
		return "kubectl belay answer " + round.Name + " TEXT"
	case slices.Equal(outcomes, []string{plan.Approved, plan.Rejected}):
		return "kubectl belay approve|reject " + round.Name
	default:
		return "kubectl belay answer " + round.Name + " --outcome " + strings.Join(outcomes, "|")
	}
}

// fittest returns at most so many tasks, in their order: first those that need a look, then those to come.
func fittest(tasks []*viewmodel.Task, most int) []*viewmodel.Task {
	urgency := []v1alpha1.Phase{v1alpha1.WaitingInput, v1alpha1.Failed, v1alpha1.Running, v1alpha1.Suspended, v1alpha1.Pending,
		v1alpha1.Blocked, v1alpha1.Cancelled, v1alpha1.Completed, v1alpha1.Skipped}
	ranked := slices.SortedStableFunc(slices.Values(tasks), func(a, b *viewmodel.Task) int {
		return slices.Index(urgency, a.Current().Phase) - slices.Index(urgency, b.Current().Phase)
	})
	ranked = ranked[:min(most, len(ranked))]
	return slices.DeleteFunc(slices.Clone(tasks), func(t *viewmodel.Task) bool { return !slices.Contains(ranked, t) })
}

// bracket joins the tasks of one depth, which may run side by side.
func bracket(tasks []*viewmodel.Task, i int) string {
	above, below := i > 0 && tasks[i-1].Depth == tasks[i].Depth, i+1 < len(tasks) && tasks[i+1].Depth == tasks[i].Depth
	switch {
	case above && below:
		return "├"
	case above:
		return "└"
	case below:
		return "┌"
	}
	return "─"
}

func after(task *viewmodel.Task) string {
	if task.CreatedBy != "" && len(task.BlockedBy) == 0 {
		return "made by " + task.CreatedBy
	}
	return viewmodel.Few(task.BlockedBy, 3)
}

func note(round viewmodel.Round) string {
	why := viewmodel.Explain(round.Standing)
	if round.Phase == v1alpha1.Blocked || round.Question != nil {
		why = "" // the column before and the lines below say it
	}
	text := cmp.Or(round.Outcome, why, round.Subject)
	if round.Attempt > 1 {
		return strings.TrimSuffix(fmt.Sprintf("attempt %d; %s", round.Attempt, text), "; ")
	}
	return text
}

func elapsed(s viewmodel.Summary, now time.Time) string {
	if s.Started.IsZero() {
		return ""
	}
	if s.Ended.IsZero() {
		s.Ended = now
	}
	return duration.HumanDuration(max(s.Ended.Sub(s.Started), 0))
}

func tokens(n int64) string {
	switch {
	case n == 0:
		return ""
	case n < 10_000:
		return strconv.FormatInt(n, 10)
	case n < 1_000_000:
		return fmt.Sprintf("%.1fk", float64(n)/1e3)
	}
	return fmt.Sprintf("%.2fM", float64(n)/1e6)
}

func cost(amount float64) string {
	switch {
	case amount == 0:
		return ""
	case amount < 0.0001:
		return "<0.0001"
	case amount < 1:
		return fmt.Sprintf("%.4f", amount)
	}
	return fmt.Sprintf("%.2f", amount)
}

// unit formats a value, unless there is none.
func unit(value, format string) string {
	if value == "" {
		return ""
	}
	return fmt.Sprintf(format, value)
}
