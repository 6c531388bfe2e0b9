package statelog_test

import (
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

var _ = Describe("The reader", func() {
	const spec, root = `{"spec": {"tasks": []}}`, `{"root": {"phase": "Running"}}`
	// born returns a record of format 2 for a round that a pass made at some second.
	born := func(id string, second int) string {
		return fmt.Sprintf(`{"task": {"id": %q, "round": 1, "born": "2027-01-01T00:00:%02dZ"}}`, id, second)
	}
	ended := func(id string, second int) string {
		return strings.Replace(born(id, second), "born", "ended", 1)
	}

	DescribeTable("finds where a commit of format 2 begins", func(data []string, commits []int64) {
		var found []int64
		for _, record := range readAll(stateRecords(data...)) {
			found = append(found, record.Commit)
		}
		Expect(found).To(Equal(commits))
	},
		Entry("not within one pass", []string{spec, born("a", 5), born("b", 5), root}, []int64{1, 1, 1, 1}),
		Entry("after the scope's record", []string{spec, root, born("a", 5)}, []int64{1, 1, 2}),
		Entry("at a spec", []string{spec, born("a", 5), spec}, []int64{1, 1, 2}),
		Entry("at a round that comes again", []string{born("a", 5), born("b", 5), born("a", 5)}, []int64{1, 1, 2}),
		Entry("at a round that is older than the one before",
			[]string{born("a", 5), born("b", 5), born("b", 5), born("a", 5)}, []int64{1, 1, 2, 3}),
		Entry("not at an older round after one that has ended",
			[]string{born("a", 5), born("b", 5), root, ended("b", 6), born("a", 5)}, []int64{1, 1, 1, 2, 2}),
		Entry("at a later time", []string{born("a", 5), born("b", 6)}, []int64{1, 2}),
		Entry("at an earlier time, after the clock was set back", []string{born("a", 5), born("b", 4)}, []int64{1, 2}),
	)

	DescribeTable("finds that a record without a time of its own", func(storedAt int, commit int64) {
		stored := stateRecords(born("a", 1), root, born("a", 1), born("b", 5))
		stored[2].Time = time.Date(2027, 1, 1, 0, 0, storedAt, 0, time.UTC)
		Expect(readAll(stored)[3].Commit).To(Equal(commit))
	},
		Entry("shares the commit of a pass that had begun when it was stored", 6, int64(2)),
		Entry("does not share that of a pass that began later", 4, int64(3)),
	)

	It("refuses a newer format, and says what to do", func() {
		newer := fmt.Sprintf(`{"format": %d, "commit": 2, "task": "whatever it has become"}`, statelog.Format+1)
		Expect(statelog.ReadAll(stateRecords(spec, newer))).Error().To(MatchError(And(
			ContainSubstring("record 2"), ContainSubstring("has format 4"), ContainSubstring("run a newer one"))))
	})

	DescribeTable("names a record that is damaged", func(data string) {
		Expect(statelog.ReadAll(stateRecords(spec, data))).Error().To(MatchError(ContainSubstring("record 2")))
	},
		Entry("in format 2", strings.TrimSuffix(born("a", 5), "}")),
		Entry("in format 3", `{"format": 3, "commit": "one"}`),
	)

	It("passes over records of other kinds", func() {
		stored := stateRecords(spec, `{"text": "Done."}`)
		stored[1].Kind = protocol.RecordOutput
		Expect(readAll(stored)).To(HaveLen(1))
	})
})
