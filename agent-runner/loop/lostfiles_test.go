package loop_test

import (
	"context"
	"encoding/json"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/loop"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A model whose last turn's files were lost in a move", func() {
	const news = "some files were lost"
	// redo writes "one", and then goes on with next. Once it is told of the loss, it writes "one" again and ends.
	redo := func(next scripted.Reply) scripted.Script {
		return func(r *scripted.Request) scripted.Reply {
			switch {
			case r.Turn() == 0 || strings.Contains(r.Last().Text, news):
				return bash("one")
			case r.Turn() == 1:
				return next
			}
			return scripted.Say("Done again.")
		}
	}
	move := func(w *world) {
		GinkgoHelper()
		Expect(w.lease()).To(MatchError(protocol.ErrLeaseLost))
		w.task.LostFiles = &protocol.LostFiles{Move: 1, Turn: 1}
		w.run()
	}

	DescribeTable("is told before its paid reply is acted on", func(next scripted.Reply) {
		w := start(scripted.Anthropic, redo(next))
		w.killAt("models", 2, true)
		move(w)
		Expect(w.effects).To(Equal([]string{"one", "one"}))
		Expect(w.End).To(completeWith("Done again."))
		Expect(w.said()).To(And(ContainSubstring("the tool calls of turn 1"), ContainSubstring(`Bash {"text":"one"}`)))
		Expect(strings.Count(w.said(), news)).To(Equal(1))
		Expect(w.model.Count()).To(Equal(4))
		Expect(w.Reasons()).To(Equal([]string{protocol.ReasonFilesLost}))
	},
		Entry("if that is a call", bash("two")),
		Entry("if that would end the task", done))

	It("is told together with the result of an interrupted call", func() {
		w := start(scripted.Anthropic, redo(done))
		w.killAt("entries", 3, false)
		move(w)
		Expect(w.model.Calls()[1].Last().Text).To(ContainSubstring(news))
		Expect(w.Reasons()).To(Equal([]string{protocol.ReasonToolInterrupted, protocol.ReasonFilesLost}))
	})

	It("has its Finish taken back", func() {
		finish := scripted.Args{"outcome": "good", "output": "So."}
		w := start(scripted.Anthropic, scripted.Always(bash("one").And("Finish", finish)))
		w.task.Outcomes = []string{"good"}
		w.killAt("requests", 1, false)
		move(w)
		Expect(w.effects).To(Equal([]string{"one", "one"}))
		Expect(w.End).To(finishWith("good", "So."))
	})

	It("is told once, whichever write its next runner dies at", func() {
		for write := 1; write <= 4; write++ {
			for _, after := range []bool{false, true} {
				w := start(scripted.Anthropic, redo(done))
				w.killAt("models", 2, true)
				Expect(w.lease()).To(MatchError(protocol.ErrLeaseLost))
				w.task.LostFiles = &protocol.LostFiles{Move: 1, Turn: 1}
				w.killAt("entries", write, after)
				Expect(strings.Count(w.run().said(), news)).To(Equal(1))
				Expect(w.model.Repeats()).To(BeZero())
			}
		}
	})
})

var _ = It("A turn's files are saved before it asks for something that may take long", func() {
	w := start(scripted.Anthropic, calls(bash("one").And("AskUser", scripted.Args{"question": "Well?"}), done))
	w.task.Agent.Tools = append(w.task.Agent.Tools, "AskUser")
	var saved []string
	w.config.Checkpoint = func(context.Context) (string, error) {
		saved = append(saved, strings.Join(w.effects, ","))
		return "id", nil
	}
	w.killAt("requests", 1, false)
	Expect(w.lease()).To(MatchError(protocol.ErrLeaseLost))
	Expect(saved).To(Equal([]string{"", "one"}))
	Expect(w.Entries[len(w.Entries)-1].Kind).To(Equal(protocol.EntryCheckpoint))
})

var _ = Describe("The last checkpoint", func() {
	// saving notes how many programs had been stopped at each checkpoint.
	saving := func(w *world) (saved *[]int) {
		saved = new([]int)
		stops := 0
		w.config.StopPrograms = func() error {
			stops++
			return nil
		}
		w.config.Checkpoint = func(context.Context) (string, error) {
			*saved = append(*saved, stops)
			return "id", nil
		}
		return saved
	}

	It("of a Pod that is told to stop has the turn that was cut short", func(ctx context.Context) {
		w := start(scripted.Anthropic, calls(bash("long"), done))
		saved := saving(w)
		ctx, stop := context.WithCancel(ctx)
		w.config.Tools[1].Run = func(context.Context, json.RawMessage) tools.Result {
			stop()
			return tools.Result{}
		}
		w.config.SaveOnStop, w.config.Session = true, w.Session()
		Expect(loop.Run(ctx, w.config)).To(MatchError(context.Canceled))
		Expect(*saved).To(Equal([]int{0, 1}))
		Expect(w.Entries[len(w.Entries)-1]).To(And(HaveField("Kind", protocol.EntryCheckpoint), HaveField("Turn", int32(1))))
		Expect(w.run().results()).To(ConsistOf(ContainSubstring("interrupted")))
	})
})
