package statelog_test

import (
	"cmp"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

// event is a transition with the record that holds it.
type event struct {
	statelog.Transition
	Record statelog.Record
}

// story is a log's transitions, in their order.
type story []event

func storyOf(stored []protocol.Record) (s story) {
	for _, record := range readAll(stored) {
		for _, transition := range record.Transitions {
			s = append(s, event{transition, record})
		}
	}
	slices.SortStableFunc(s, func(a, b event) int { return cmp.Compare(a.Number, b.Number) })
	return s
}

// about keeps the transitions of one round, or with an empty id those of the scope.
func (s story) about(id string, round int32) story {
	return slices.DeleteFunc(slices.Clone(s), func(e event) bool {
		return keyOf(e.Record) != statelog.Key{ID: id, Number: round}
	})
}

func keyOf(record statelog.Record) statelog.Key {
	if record.Round == nil {
		return statelog.Key{}
	}
	return record.Round.Key
}

// causes leaves out those that format 2 cannot show, and the waits, whose number depends on timing.
func (s story) causes() (causes []statelog.Cause) {
	minor := []statelog.Cause{statelog.Waiting, statelog.Summed, statelog.ObjectCreated, statelog.Leased,
		statelog.Resumed, statelog.Finished}
	for _, e := range s {
		if !slices.Contains(minor, e.Cause) {
			causes = append(causes, e.Cause)
		}
	}
	return causes
}

func (s story) first(cause statelog.Cause) event {
	GinkgoHelper()
	i := slices.IndexFunc(s, func(e event) bool { return e.Cause == cause })
	Expect(i).NotTo(Equal(-1), "there is no transition %s", cause)
	return s[i]
}

var _ = DescribeTableSubtree("Every log in the fixture", func(fixture string) {
	It("has commits that count up from 1, each with a thing at most once", func() {
		for name, stored := range storedLogs(fixture) {
			var commit int64
			var rounds []statelog.Key
			for _, record := range readAll(stored) {
				if record.Commit != commit {
					commit, rounds = commit+1, nil
				}
				Expect(record).To(And(HaveField("Commit", commit), HaveField("Format", statelog.Format)), name)
				if record.Round != nil {
					Expect(rounds).NotTo(ContainElement(record.Round.Key), name)
					rounds = append(rounds, record.Round.Key)
				}
			}
		}
	})

	It("has transitions that count up from 1, each from the phase that the one before left", func() {
		for name, stored := range storedLogs(fixture) {
			phases := map[statelog.Key]v1alpha1.Phase{}
			for i, e := range storyOf(stored) {
				Expect(e.Number).To(BeEquivalentTo(i+1), name)
				Expect(e.From).To(Equal(phases[keyOf(e.Record)]), "%s, transition %d", name, e.Number)
				phases[keyOf(e.Record)] = e.Phase
			}
			for _, record := range slices.Backward(readAll(stored)) {
				if phase, last := phases[keyOf(record)]; last && record.Round != nil {
					Expect(record.Round.Phase).To(Equal(phase), name)
					delete(phases, keyOf(record))
				}
			}
		}
	})
}, Entry(nil, "format-2"), Entry(nil, "format-2-full"), Entry(nil, "format-3"))

// Both fixtures hold the same work, so what the reader makes of format 2 must agree with what the planner writes.
var _ = DescribeTableSubtree("The workflow in the fixture", func(fixture string) {
	var stored []protocol.Record
	var wf story
	BeforeEach(func() {
		stored = storedLogs(fixture)["wf"]
		wf = storyOf(stored)
	})

	DescribeTable("has the transitions of", func(id string, round int, causes ...statelog.Cause) {
		Expect(wf.about(id, int32(round)).causes()).To(Equal(causes))

		By("also for a reader that gets only the records of its AgentTask, as the plugin's logs does")
		all := wf.about(id, int32(round))
		name := all[len(all)-1].Record.Round.Name
		own := slices.DeleteFunc(stored, func(r protocol.Record) bool { return r.Task != name })
		Expect(storyOf(own).causes()).To(Equal(causes))
	},
		Entry("a creator", "plan", 1, statelog.Started, statelog.Completed),
		Entry("a created task", "2", 1, statelog.Started, statelog.Completed),
		Entry("a lost runner", "write", 1, statelog.Started, statelog.RunnerLost, statelog.Completed),
		Entry("a question that a rewind undid", "review", 1, statelog.Started, statelog.Superseded),
		Entry("a rejection", "review", 2, statelog.Started, statelog.Answered, statelog.Completed, statelog.Routed),
		Entry("an approval", "review", 3, statelog.Started, statelog.Answered, statelog.Completed),
		Entry("an open question", "ask", 1, statelog.Started, statelog.Asked),
		Entry("a back-off", "flaky", 1, statelog.Started, statelog.AttemptFailed),
		Entry("a running task", "talk", 1, statelog.Started),
	)

	It("keeps what people said, and why an attempt failed", func() {
		rejection := wf.about("review", 2)
		Expect(rejection.first(statelog.Started).Question.Text).To(ContainSubstring("Is it good?"))
		answer := rejection.first(statelog.Answered).Answer
		Expect(answer).To(Equal(&v1alpha1.Answer{Outcome: "rejected", Text: "Too short."}))
		Expect(rejection.first(statelog.Routed).Row.To).To(BeEquivalentTo("write"))
		Expect(rejection.first(statelog.Routed).Record.Round.Kind).To(Equal(statelog.KindPerson))

		failure := wf.about("flaky", 1).first(statelog.AttemptFailed)
		Expect(failure.Detail).To(ContainSubstring("not yet"))
		Expect(failure.Record.Round.Stage).To(Equal(statelog.StageBackingOff))
		Expect(failure.Record.Round.Result).To(BeZero())
		Expect(wf.first(statelog.RequestRefused).Detail).To(ContainSubstring("nothing"))
	})

	It("has a row's firing and the rounds that it makes in one commit", func() {
		routed := wf.first(statelog.Routed).Record
		Expect(routed.Round.Route.Fired.Commit).To(Equal(routed.Commit))
		Expect(wf.about("write", 3)[0].Record.Round.Born).To(Equal(routed.Commit))
		Expect(wf.about("review", 3)[0].Record.Round.Born).To(Equal(routed.Commit))
		Expect(wf.about("review", 2).first(statelog.Started).Record.Commit).To(BeNumerically("<", routed.Commit))
	})

	It("has what a creator did in different turns in different commits, so that a rewind can go between them", func() {
		records := readAll(stored)
		commitOf := func(id string, has func(*statelog.Round) bool) int64 {
			i := slices.IndexFunc(records, func(r statelog.Record) bool { return keyOf(r).ID == id && has(r.Round) })
			return records[i].Commit
		}
		blocked := commitOf("2", func(r *statelog.Round) bool { return len(r.Created.BlockedBy) > 0 })
		finished := commitOf("plan", func(r *statelog.Round) bool { return r.Result.Given })
		released := commitOf("1", func(r *statelog.Round) bool { return r.Created.Released })
		Expect(blocked).To(BeNumerically("<", finished))
		Expect(released).To(Equal(finished))
	})

	It("has all of a rewind in one commit", func() {
		commit := wf.first(statelog.Superseded).Record.Commit
		Expect(wf.about("write", 2)[0].Record.Round.Born).To(Equal(commit))
		Expect(wf.about("review", 2)[0].Record.Round.Born).To(Equal(commit))
		Expect(wf).To(ContainElement(And(HaveField("Request", Not(BeEmpty())), HaveField("Record.Commit", commit))))
	})

	It("starts a task after its blocker's end, and in an earlier commit than its own end", func() {
		chain := []story{wf.about("1", 1), wf.about("2", 1), wf.about("research", 1), wf.about("write", 1)}
		var blockerEnd int64
		for _, round := range chain {
			start, end := round.first(statelog.Started), round.first(statelog.Completed)
			Expect(start.Number).To(BeNumerically(">", blockerEnd))
			Expect(start.Record.Commit).To(BeNumerically("<", end.Record.Commit))
			blockerEnd = end.Number
		}
	})
}, Entry(nil, "format-2-full"), Entry(nil, "format-3"))
