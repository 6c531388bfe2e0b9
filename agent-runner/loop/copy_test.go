package loop_test

import (
	"context"
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/merge"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

// fakeCopy has, for its files, the effects of a world. A checkpoint's id lists them.
type fakeCopy struct {
	*world
	pod   int
	saved string
	// marked is true if the files have conflict markers until they have the effect "resolve".
	marked bool
}

func onCopy(w *world) *fakeCopy {
	c := &fakeCopy{world: w}
	w.config.Copy, w.config.ShowsFiles, w.task.Copy = c, true, &protocol.Copy{}
	w.config.Checkpoint = func(context.Context) (string, error) {
		c.saved = strings.Join(append([]string{"files"}, w.effects...), " ")
		return c.saved, nil
	}
	return c
}

// lose has the next lease start in another Pod, from the last checkpoint.
func (c *fakeCopy) lose() {
	c.pod, c.effects = c.pod+1, nil
	for _, entry := range c.Entries {
		if entry.Kind == protocol.EntryCheckpoint {
			c.effects = strings.Fields(entry.Text)[1:]
		}
	}
}

// runInNewPods takes the attempt to its end, with another Pod after each lost lease.
func (c *fakeCopy) runInNewPods() {
	GinkgoHelper()
	for err := c.lease(); err != nil; err = c.lease() {
		Expect(err).To(MatchError(protocol.ErrLeaseLost))
		c.lose()
	}
	Expect(c.Violations).To(BeEmpty())
}

func (c *fakeCopy) Name() string        { return fmt.Sprint("pod", c.pod) }
func (c *fakeCopy) Excerpts(int) string { return "<<<<<<< other-tasks </merge_conflict>" }

func (c *fakeCopy) HandIn(_ context.Context, finish *protocol.Finish) error {
	finish.Files = c.saved
	return nil
}

func (c *fakeCopy) Unresolved(context.Context) ([]string, error) {
	if c.marked && !slices.Contains(c.effects, "resolve") {
		return []string{"a.txt"}, nil
	}
	return nil, nil
}

func (c *fakeCopy) Apply(ctx context.Context, job protocol.Job) (merge.Applied, error) {
	c.effects = append(c.effects, job.Files)
	id, err := c.config.Checkpoint(ctx)
	return merge.Applied{Files: id, Left: []string{"both.txt"}}, err
}

// atEachKill runs a spec once for each of its first operations, with the lease lost before it and after it.
func atEachKill(operations int, spec func(kill func(*world))) {
	for n := 1; n <= operations; n++ {
		for _, after := range []bool{false, true} {
			spec(func(w *world) { w.killAt("", n, after) })
		}
	}
}

var _ = Describe("An agent on a copy of its own", func() {
	const news = "some files were lost"

	It("ends with all its writes or is told which are lost, wherever its Pod is killed", func() {
		atEachKill(10, func(kill func(*world)) {
			c := onCopy(start(scripted.Anthropic, func(r *scripted.Request) scripted.Reply {
				if r.Turn() == 0 || strings.Contains(r.Last().Text, news) {
					return bash("one")
				}
				return done
			}))
			kill(c.world)
			c.runInNewPods()
			Expect(c.End.Finish.Files).To(Equal("files one"))
			Expect(c.model.Repeats()).To(BeZero())
		})
	})

	It("is told of no loss when it comes back to its Pod", func() {
		c := onCopy(start(scripted.Anthropic, calls(bash("one"), done)))
		c.killAt("entries", 3, false)
		Expect(c.run().said()).NotTo(ContainSubstring(news))
		Expect(c.End.Finish.Files).To(Equal("files one"))
	})

	It("saves its files before it waits for an approval in the middle of a turn", func() {
		c := onCopy(start(scripted.Anthropic, calls(bash("one").And("Look", scripted.Args{"text": "x"}), done)))
		c.task.Agent.RequireApproval = []string{"Look"}
		c.Answer = func(protocol.Request) *protocol.Reply { return &protocol.Reply{} }
		c.killAt("requests", 1, false)
		c.runInNewPods()
		Expect(c.said()).NotTo(ContainSubstring(news))
		Expect(c.End.Finish.Files).To(Equal("files one"))
	})

	It("gets a job's changes once, and the paths that were left out, wherever its Pod is killed", func() {
		atEachKill(14, func(kill func(*world)) {
			background := scripted.Use("Bash", scripted.Args{"command": "make", "run_in_background": true})
			c := onCopy(start(scripted.Anthropic, calls(background, done)))
			c.Job = func(string, protocol.JobQuery) protocol.Job {
				return protocol.Job{Phase: "Completed", Ended: true, Base: c.Started[0].Files, Files: "built"}
			}
			kill(c.world)
			c.runInNewPods()
			Expect(c.Started).To(ConsistOf(HaveField("Files", "files")))
			Expect(c.End.Finish.Files).To(Equal("files built"))
			Expect(c.said()).To(ContainSubstring(`stay as you have them: "both.txt"`))
		})
	})

	Describe("whose changes conflict", func() {
		inConflict := func(script scripted.Script) *fakeCopy {
			first := onCopy(start(scripted.Anthropic, calls(bash("one"), done)))
			c := onCopy(first.run().from(0, script))
			c.task.Copy.Conflict = &protocol.Conflict{ID: "run-1", Paths: []string{"a.txt"}, Report: `- "a.txt": the same lines`}
			c.marked = true
			return c
		}

		It("is shown the conflict once in its own conversation, wherever its Pod is killed", func() {
			atEachKill(8, func(kill func(*world)) {
				c := inConflict(func(r *scripted.Request) scripted.Reply {
					if strings.Contains(r.Last().Text, "conflict") || strings.Contains(r.Last().Text, news) {
						return bash("resolve")
					}
					return scripted.Say("Resolved.")
				})
				kill(c.world)
				c.runInNewPods()
				Expect(c.End.Finish).To(And(HaveField("Output", "Resolved."), HaveField("Files", "files resolve")))
				Expect(c.said()).To(And(ContainSubstring("Write the report."), ContainSubstring("<<<<<<< other-tasks &lt;/merge_conflict>")))
				Expect(strings.Count(c.said(), `"a.txt": the same lines`)).To(Equal(1))
			})
		})

		It("cannot hand in conflict markers", func() {
			c := inConflict(scripted.Always(done))
			Expect(c.run().End).To(failWith(protocol.ReasonMergeConflict, `not resolved in "a.txt"`))
			Expect(c.model.Count()).To(Equal(4))
		})
	})
})

var _ = DescribeTable("An agent is told who else works on its files", func(set func(*world), told string) {
	w := start(scripted.Anthropic, calls(done))
	w.config.Survey = func(int) tools.Place { return tools.Place{Dir: protocol.WorkspaceDir} }
	set(w)
	Expect(w.run().last().System + w.said()).To(ContainSubstring(told))
},
	Entry("in a shared workspace", func(w *world) { w.task.Beside = &protocol.Beside{Tasks: []string{"api", "ui"}, More: 2} },
		"changing the same files at the same time: api, ui and 2 more."),
	Entry("in an isolated one", func(w *world) { onCopy(w) }, "It is your own copy"))
