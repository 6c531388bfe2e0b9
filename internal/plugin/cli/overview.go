package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/statelog"
)

// overviewPrinter prints the parts of an overview, and counts their lines.
type overviewPrinter struct {
	*screen
	now   time.Time
	lines int
}

// printOverview returns the number of lines that it took. With a height above zero, it leaves out the tasks of least
// interest so as to fit.
func printOverview(s *screen, overview *viewmodel.Overview, now time.Time, height int) (lines int) {
	p := &overviewPrinter{screen: s, now: now}
	p.headline(overview.Summary)
	if len(overview.Tasks) == 0 {
		return p.lines
	}
	p.progressBar(overview)
	p.line()

	var asking []viewmodel.Round
	for _, task := range overview.Tasks {
		if task.Current().Question != nil {
			asking = append(asking, task.Current())
		}
	}
	mustFit := height > 0
	tasks := overview.Tasks
	if mustFit {
		// The table has a heading and a last line that counts the rest, and a question takes three lines.
		asking = asking[:min(len(asking), 1)]
		tasks = mostUrgent(tasks, max(height-p.lines-2-3*len(asking), 1))
	}
	p.taskTable(tasks)
	if len(tasks) < len(overview.Tasks) {
		p.line(cell{fmt.Sprintf("  and %d more", len(overview.Tasks)-len(tasks)), faint})
	}
	if !mustFit {
		p.people(overview.Summary)
		p.failureHint(tasks)
	}
	for _, round := range asking {
		p.question(round, mustFit)
	}
	return p.lines
}

// line prints the cells that have text.
func (p *overviewPrinter) line(cells ...cell) {
	cells = slices.DeleteFunc(cells, func(c cell) bool { return c.text == "" })
	p.table([][]cell{cells}, nil)
	p.lines++
}

func (p *overviewPrinter) headline(root viewmodel.Summary) {
	p.line(
		cell{root.Ref(), bold},
		phaseCell(root.Phase),
		cell{text: elapsed(root, p.now)},
		cell{text: unit(tokens(root.Usage.TotalTokens), "%s tokens")},
		cell{text: unit(cost(viewmodel.Cost(root.Usage)), "cost %s")},
		cell{unit(root.StartedBy, "started by %s"), faint},
	)
	why := viewmodel.Explain(root.Status)
	switch {
	case root.Stale:
		p.line(cell{"The manager has not seen the latest spec yet.", yellow})
	case why != "":
		p.line(cell{why, phaseStyles[root.Phase].style})
	}
}

func (p *overviewPrinter) progressBar(overview *viewmodel.Overview) {
	const width = 30
	done := 0
	for _, task := range overview.Tasks {
		if task.Current().Succeeded() {
			done++
		}
	}
	filled := width * done / len(overview.Tasks)
	bar := strings.Repeat("█", filled) + strings.Repeat("░", width-filled)
	count := fmt.Sprintf("%d/%d tasks", done, len(overview.Tasks))
	p.line(cell{bar, phaseStyles[overview.Phase].style}, cell{text: count})
}

func (p *overviewPrinter) taskTable(tasks []*viewmodel.Task) {
	rows := [][]cell{heading("  TASK", "PHASE", "TIME", "TOKENS", "COST", "AFTER", "NOTE")}
	for i, task := range tasks {
		round := task.Current()
		title := plan.OneLine(task.Title, 64)
		if round.Round > 1 {
			title += fmt.Sprintf(" (round %d)", round.Round)
		}
		rows = append(rows, []cell{
			{text: bracket(tasks, i) + " " + title},
			phaseCell(round.Phase),
			{text: elapsed(round.Summary, p.now)},
			{text: tokens(task.Tokens)},
			{text: cost(task.Cost)},
			{after(task), faint},
			{text: note(round, p.now)},
		})
	}
	p.table(rows, nil)
	p.lines += len(rows)
}

// people says who has made the last request, and what became of the last few tells.
func (p *overviewPrinter) people(root viewmodel.Summary) {
	const few = 5
	if request := root.Request; request != nil {
		text := fmt.Sprintf("Request %s by %s", request.ID, statelog.Actor{Name: request.By})
		p.line(cell{text + unit(request.Refusal, " was refused: %s"), faint})
	}
	for _, tell := range root.Tells[max(len(root.Tells)-few, 0):] {
		text := fmt.Sprintf("Tell %d by %s", tell.Number, statelog.Actor{Name: tell.By})
		p.line(cell{text + unit(tell.Task, " was passed on to %s") + unit(tell.Refusal, " was refused: %s"), faint})
	}
}

// failureHint names the command that shows the first task that failed.
func (p *overviewPrinter) failureHint(tasks []*viewmodel.Task) {
	for _, task := range tasks {
		if task.Current().Phase == v1alpha1.Failed {
			p.line()
			p.line(cell{"To see what happened: kubectl belay logs " + task.Current().Ref(), faint})
			return
		}
	}
}

func (p *overviewPrinter) question(round viewmodel.Round, onOneLine bool) {
	who := cell{round.Name + " asks:", yellow}
	text := round.Question.Text
	p.line()
	if onOneLine || brief(text) == text {
		p.line(who, cell{text: brief(text)})
	} else {
		p.line(who)
		p.block("  │ ", text)
	}
	var approvers []string
	for _, list := range round.Question.Approvers {
		approvers = append(approvers, list.String())
	}
	from := brief(strings.Join(approvers, "; and also "))
	p.line(cell{"  " + howToAnswer(round), faint}, cell{unit(from, "(approvers: %s)"), faint})
}

func phaseCell(phase v1alpha1.Phase) cell {
	return cell{phaseStyles[phase].mark + " " + string(phase), phaseStyles[phase].style}
}

func howToAnswer(round viewmodel.Round) string {
	outcomes := round.Question.Outcomes
	switch {
	case len(outcomes) == 0:
		return "kubectl belay answer " + round.Name + " TEXT"
	case slices.Equal(outcomes, []string{plan.Approved, plan.Rejected}):
		return "kubectl belay approve|reject " + round.Name
	default:
		return "kubectl belay answer " + round.Name + " --outcome " + strings.Join(outcomes, "|")
	}
}

// mostUrgent returns at most so many tasks, in their order: first those that need a look, then those to come.
func mostUrgent(tasks []*viewmodel.Task, most int) []*viewmodel.Task {
	urgency := []v1alpha1.Phase{v1alpha1.WaitingInput, v1alpha1.Failed, v1alpha1.Running, v1alpha1.Suspended,
		v1alpha1.Pending, v1alpha1.Blocked, v1alpha1.Cancelled, v1alpha1.Completed, v1alpha1.Skipped}
	ranked := slices.SortedStableFunc(slices.Values(tasks), func(a, b *viewmodel.Task) int {
		return slices.Index(urgency, a.Current().Phase) - slices.Index(urgency, b.Current().Phase)
	})
	ranked = ranked[:min(most, len(ranked))]
	return slices.DeleteFunc(slices.Clone(tasks), func(t *viewmodel.Task) bool { return !slices.Contains(ranked, t) })
}

// bracket joins the tasks of one depth, which may run side by side.
func bracket(tasks []*viewmodel.Task, i int) string {
	above := i > 0 && tasks[i-1].Depth == tasks[i].Depth
	below := i+1 < len(tasks) && tasks[i+1].Depth == tasks[i].Depth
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
	switch {
	case task.IsItem():
		return "item of " + task.CreatedBy
	case task.CreatedBy != "" && len(task.BlockedBy) == 0:
		return "made by " + task.CreatedBy
	case task.CreatedBy == "" && task.Finally:
		return viewmodel.Few(append([]string{"all others"}, task.BlockedBy...), 3)
	}
	return viewmodel.Few(task.BlockedBy, 3)
}

func note(round viewmodel.Round, now time.Time) string {
	why := viewmodel.Explain(round.Status)
	if round.Phase == v1alpha1.Blocked || round.Question != nil {
		why = "" // The AFTER column, or the question below the table, says it.
	}
	text := cmp.Or(round.Outcome, why, round.Subject)
	// A wait that the status knows of, such as for the rate limit, says more than the journal does.
	if round.Activity != nil && round.Message == "" {
		text = strings.TrimPrefix(round.Subject+"; ", "; ") + describeActivity(*round.Activity, now)
	}
	if round.AnsweredBy != "" && round.Question == nil {
		text = strings.TrimPrefix(text+"; answered by "+round.AnsweredBy, "; ")
	}
	if round.Attempt > 1 {
		return strings.TrimSuffix(fmt.Sprintf("attempt %d; %s", round.Attempt, text), "; ")
	}
	return text
}

func describeActivity(activity livetext.Activity, now time.Time) string {
	if activity.Since.IsZero() {
		return activity.Text
	}
	return fmt.Sprintf("%s (%s)", activity.Text, duration.HumanDuration(max(now.Sub(activity.Since), 0)))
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
