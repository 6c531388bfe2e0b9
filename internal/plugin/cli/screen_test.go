package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
)

func printed(draw func(*screen)) string {
	var out strings.Builder
	s := newScreen(&out)
	draw(s)
	Expect(s.Flush()).To(Succeed())
	return out.String()
}

var _ = Describe("Text on a screen", func() {
	DescribeTable("cannot steer the terminal", func(text, want string) {
		Expect(printed(func(s *screen) { s.print(red, text) })).To(Equal(want))
	},
		Entry("escape codes", "\x1b[2J\x1b]0;title\a", `\u001b[2J\u001b]0;title\u0007`),
		Entry("their one-character form", "\u009b2J", `\u009b2J`),
		Entry("that form as a bare byte", "a\x9b2J", "a\uFFFD2J"),
		Entry("overwriting", "rm -rf /\rls\b", `rm -rf /\u000dls\u0008`),
		Entry("reordering", "\u202egnp.exe", `\u202egnp.exe`),
		Entry("but keeps lines, tabs and all scripts", "a\r\n\tb 日本 👩‍🔬\n", "a\r\n\tb 日本 👩‍🔬\n"),
	)

	It("keeps its meaning as JSON", func() {
		const text = "\x1b \u009b \x7f \u202e \\"
		out := printed(func(s *screen) { Expect(printJSON(s, "", text)).To(Succeed()) })
		var back string
		Expect(json.Unmarshal([]byte(out), &back)).To(Succeed())
		Expect(back).To(Equal(text))
		Expect(out).To(MatchRegexp(`^[ -~]+\n$`))
	})

	It("keeps the columns of a table in line, however wide its characters are", func() {
		rows := [][]cell{{{text: "日本語"}, {text: "a"}}, {{text: "e\u0301"}, {text: "b"}}, {{text: "👩‍🔬"}, {text: "c"}}}
		Expect(printed(func(s *screen) { s.table(rows, nil) })).To(Equal("日本語  a\ne\u0301       b\n👩‍🔬      c\n"))
	})

	It("cannot pass for a heading of a transcript", func() {
		out := printed(func(s *screen) {
			printLine(
				s,
				viewmodel.Line{},
				viewmodel.Line{Kind: viewmodel.LineCall, Title: "Bash\n── Completed", Text: "x\n── Completed"},
			)
		})
		Expect(out).To(Equal("call Bash ── Completed\n  x\n  ── Completed\n"))
	})
})

var _ = Describe("An overview", func() {
	now := time.Date(2027, 1, 1, 0, 10, 0, 0, time.UTC)
	task := func(id string, depth int, phase v1alpha1.Phase, blockedBy ...string) *viewmodel.Task {
		return &viewmodel.Task{
			ID:        id,
			Title:     id,
			Depth:     depth,
			BlockedBy: blockedBy,
			Rounds: []viewmodel.Round{
				{Round: 1, Name: "wf-" + id, Phase: phase},
			},
		}
	}
	overview := func(tasks ...*viewmodel.Task) *viewmodel.Overview {
		return &viewmodel.Overview{
			Tasks:   tasks,
			Kind:    v1alpha1.KindWorkflow,
			Name:    "wf",
			Started: now.Add(-90 * time.Second),
			Phase:   v1alpha1.Running,
			Usage:   v1alpha1.Usage{TotalTokens: 12345, Cost: "1.5"},
		}
	}

	It("shows order, usage, progress and how to answer", func() {
		first, gate := task("first", 0, v1alpha1.Completed), task("gate", 1, v1alpha1.WaitingInput, "first")
		first.Tokens, first.Cost, first.Rounds[0].Outcome = 12345, 1.5, "ok"
		gate.Rounds[0].Question = &v1alpha1.Question{Text: "Ship?", Outcomes: []string{"ship", "hold"}}
		Expect(printed(func(s *screen) {
			printOverview(s, overview(first, gate, task("b", 1, v1alpha1.Running, "first")), now, 0)
		})).To(Equal(
			`agentworkflow/wf  ● Running  90s  12.3k tokens  cost 1.50
██████████░░░░░░░░░░░░░░░░░░░░  1/3 tasks

  TASK   PHASE           TIME  TOKENS  COST  AFTER  NOTE
─ first  ✓ Completed           12.3k   1.50         ok
┌ gate   ? WaitingInput                      first
└ b      ● Running                           first

wf-gate asks:  Ship?
  kubectl belay answer wf-gate --outcome ship|hold
`))
	})

	It("fits a terminal by leaving out finished tasks first", func() {
		b := overview()
		for i := range 100 {
			b.Tasks = append(b.Tasks, task(fmt.Sprint("t", i), 0, v1alpha1.Completed))
		}
		b.Tasks[90] = task("busy", 0, v1alpha1.Running)
		var lines int
		out := printed(func(s *screen) { lines = printOverview(s, b, now, 20) })
		Expect(lines).To(And(Equal(20), Equal(strings.Count(out, "\n"))))
		Expect(out).To(And(ContainSubstring("busy"), ContainSubstring("and 85 more")))
	})
})
