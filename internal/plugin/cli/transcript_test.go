package cli

import (
	"encoding/json"
	"regexp"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// arrival is what reaches a watcher at one moment.
type arrival struct {
	records []protocol.Record
	pieces  []livetext.Piece
}

func journaled[T any](kind string, data T) arrival {
	raw, _ := json.Marshal(data)
	return arrival{records: []protocol.Record{{Kind: kind, RunID: "run", Data: raw}}}
}

func entered(seq int64, kind protocol.EntryKind, text string) arrival {
	return journaled(string(kind), protocol.Entry{Seq: seq, Kind: kind, Text: text})
}

func became(cause statelog.Cause, phase v1alpha1.Phase) arrival {
	round := &statelog.Round{Number: 1, Phase: phase, Attempt: statelog.Attempt{Number: 1, RunID: "run"}}
	transitions := []statelog.Transition{{Cause: cause, Phase: phase}}
	return journaled(protocol.RecordState, statelog.Record{Format: statelog.Format, Round: round, Transitions: transitions})
}

// drafted is a piece of a draft that follows the run's first entry.
func drafted(kind livetext.Kind, id string, offset int64, text string) arrival {
	piece := livetext.Piece{Kind: kind, ID: id, RunID: "run", After: 1, Offset: offset, Text: text, Oldest: true}
	return arrival{pieces: []livetext.Piece{piece}}
}

// followed returns what logs -f prints of a run that has started, without the headings that have a time.
func followed(arrivals ...arrival) string {
	var follower viewmodel.Follower
	text := printed(func(s *screen) {
		printer := newTranscriptPrinter(s)
		for _, next := range append([]arrival{became(statelog.Started, v1alpha1.Running)}, arrivals...) {
			lines, err := follower.Add(next.records, next.pieces, time.Now())
			Expect(err).NotTo(HaveOccurred())
			for _, line := range lines {
				printer.add(line)
			}
		}
		printer.finish()
	})
	return regexp.MustCompile(`\n?── .*\n`).ReplaceAllString(text, "")
}

var _ = Describe("A transcript that is followed", func() {
	first := entered(1, protocol.EntryToolStart, "")
	says := func(id string, offset int64, text string) arrival { return drafted(livetext.Reply, id, offset, text) }
	prints := func(offset int64, text string) arrival { return drafted(livetext.Result, "a", offset, text) }
	reply := func(text string) arrival { return entered(2, protocol.EntryAssistant, text) }
	result := func(text string) arrival { return entered(2, protocol.EntryToolResult, text) }
	const dropped = "dropped\n  the reply that began with \"The sum\" was not kept\n"

	DescribeTable("shows a text once", func(expected string, arrivals ...arrival) {
		Expect(followed(arrivals...)).To(Equal(expected))
	},
		Entry("that comes in pieces, some twice", "assistant\n  The sum\n  is 4.\n",
			first, says("a", 0, "The s"), says("a", 0, "The sum\r"), says("a", 8, "\nis"), reply("The sum\r\nis 4.")),
		Entry("whose draft is ahead of the journal", "user\n  Add.\nassistant\n  The sum\n",
			says("a", 0, "The sum"), entered(1, protocol.EntryUser, "Add.")),
		Entry("whose draft is behind the journal", "assistant\n  The sum is 4.\n",
			first, reply("The sum is 4."), says("a", 0, "The sum")),
		Entry("whose start the watcher has missed", "assistant\n  The sum is 4.\n",
			first, says("a", 4, "sum"), reply("The sum is 4.")),
		Entry("that the next runner gets again", "assistant\n  The sum is 4.\n",
			first, says("a", 0, "The sum"), says("b", 0, "The"), says("b", 3, " sum is"), reply("The sum is 4.")),
		Entry("whose draft lacks a secret", "assistant\n  Use [REDACTED] to log in.\n",
			first, says("a", 0, "Use [REDACTED] to log"), reply("Use hunter2 to log in.")),
		Entry("of a command whose result lacks its middle", "result Bash\n  first line\n  middle\n  last line\n  end\n",
			first, prints(0, "first line\nmiddle\nlast line\n"), result("first line\n[cut]\nlast line\nend")),
		Entry("of a command that outran the watcher", "result Bash\n  one\n  [7 bytes left out]\n  line ten\n  end\n",
			first, prints(0, "one"), prints(10, "line ten\n"), result("one\n[cut]\nline ten\nend")),
		Entry("of a command with a progress bar", "result Bash\n  go\n  1%\n  100%\n",
			first, prints(0, "go\n1%"), result("go\n100%")),
	)

	DescribeTable("says that a reply was not kept", func(expected string, arrivals ...arrival) {
		Expect(followed(append([]arrival{first, says("a", 0, "The sum")}, arrivals...)...)).
			To(Equal("assistant\n  The sum\n" + dropped + expected))
	},
		Entry("if its call is tried again", "recovery\n  overloaded\n",
			entered(2, protocol.EntryRecovery, "overloaded"), says("a", 7, " is")),
		Entry("if the next try has other words", "assistant\n  The total is 4.\n",
			says("b", 0, "The "), says("b", 4, "total"), reply("The total is 4.")),
		Entry("if the journal has other words", "assistant\n  Four.\n", reply("Four.")),
		Entry("if the task is cancelled", "", became(statelog.Cancelled, v1alpha1.Cancelled), says("a", 7, " is")),
	)

	It("lets no draft steer the terminal or pass for a heading", func() {
		text := followed(first, says("a", 0, "\x1b"), says("a", 1, "[2J\r"), says("a", 5, "x\n"), says("a", 7, "user"))
		Expect(text).To(Equal("assistant\n  \\u001b[2J\\u000dx\n  user\n"))
	})
})

var _ = Describe("An edit in a history", func() {
	It("shows a long text from where it differs, and whole on request", func() {
		long := strings.Repeat("Be exact. ", 20)
		changes := []viewmodel.Change{{
			Field: "description",
			From:  json.RawMessage(`"` + long + `Use metres."`),
			To:    json.RawMessage(`"` + long + `Use feet.\n"`),
		}}
		Expect(describeChanges(changes, false)).To(HaveExactElements(
			`description: "…xact. Be exact. Use metres." → "…xact. Be exact. Use feet.\n"`))
		Expect(describeChanges(changes, true)).To(HaveExactElements(HavePrefix(`description: "` + long)))
	})
})
