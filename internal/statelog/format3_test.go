package statelog_test

import (
	"encoding/json"
	"os"
	"reflect"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/statelog"
)

// unsetFields returns the paths of the fields of package statelog that are zero in a value.
func unsetFields(path string, value reflect.Value) (unset []string) {
	switch {
	case value.IsZero():
		return []string{path}
	case value.Kind() == reflect.Pointer:
		return unsetFields(path, value.Elem())
	case value.Kind() == reflect.Slice:
		return unsetFields(path, value.Index(0))
	case value.Kind() == reflect.Struct && value.Type().PkgPath() == reflect.TypeFor[statelog.Record]().PkgPath():
		for field, inner := range value.Fields() {
			unset = append(unset, unsetFields(path+"."+field.Name, inner)...)
		}
	}
	return unset
}

// Users have this format on disk. If a spec here fails for anything but a field that is new, the change needs a new
// Format and a conversion, and the golden file stays as it is.
var _ = Describe("Format 3", func() {
	It("reads and writes every field under the name that the golden file has", func() {
		golden, err := os.ReadFile("testdata/format-3.json")
		Expect(err).NotTo(HaveOccurred())
		record := readAll(stateRecords(string(golden)))[0]
		Expect(json.Marshal(record)).To(MatchJSON(golden))
		// A chain of origins has to end somewhere.
		Expect(unsetFields("", reflect.ValueOf(record))).To(ConsistOf(".Round.Lead.From.Earlier.Earlier"),
			"add new fields to the golden file")
	})

	It("loses nothing of the records in its fixture", func() {
		for _, stored := range storedLogs("format-3") {
			for i, record := range readAll(stored) {
				Expect(json.Marshal(record)).To(MatchJSON(stored[i].Data))
			}
		}
	})

	It("keeps the spelling of its constants", func() {
		kinds := []statelog.Kind{statelog.KindAgent, statelog.KindPerson, statelog.KindFanOut, statelog.KindPush}
		Expect(json.Marshal(kinds)).To(MatchJSON(`["agent", "person", "fanOut", "push"]`))
		stages := []statelog.Stage{statelog.StageNew, statelog.StageWorking, statelog.StageBackingOff,
			statelog.StageFinished, statelog.StageEnded}
		Expect(json.Marshal(stages)).To(MatchJSON(`["new", "working", "backingOff", "finished", "ended"]`))
		halts := []statelog.HaltCause{statelog.HaltCancelled, statelog.HaltTimeout, statelog.HaltWorkspaceLost,
			statelog.HaltWorkspaceFailed, statelog.HaltRestored}
		Expect(json.Marshal(halts)).To(
			MatchJSON(`["Cancelled", "Timeout", "WorkspaceLost", "WorkspaceFailed", "Restored"]`))
		Expect(json.Marshal([]statelog.Cause{
			statelog.Waiting, statelog.Skipped, statelog.Started, statelog.Leased, statelog.Resumed,
			statelog.RunnerLost, statelog.Asked, statelog.Answered, statelog.Unclaimed, statelog.AttemptFailed,
			statelog.Finished, statelog.Completed, statelog.Failed, statelog.TimedOut, statelog.Cancelled,
			statelog.Stopped, statelog.Interrupted, statelog.Superseded, statelog.ObjectCreated, statelog.Routed,
			statelog.Applied, statelog.Edited, statelog.Summed, statelog.Invalid, statelog.Retried, statelog.Rewound,
			statelog.RequestRefused, statelog.WorkspaceReplaced,
		})).To(MatchJSON(`[
			"Waiting", "Skipped", "Started", "Leased", "Resumed", "RunnerLost",
			"Asked", "Answered", "Unclaimed", "AttemptFailed", "Finished",
			"Completed", "Failed", "TimedOut", "Cancelled", "Stopped",
			"Interrupted", "Superseded", "ObjectCreated", "Routed",
			"Applied", "Edited", "Summed", "Invalid", "Retried", "Rewound",
			"RequestRefused", "WorkspaceReplaced"]`))
		ofWorkspace := []statelog.Cause{statelog.WorkspaceMoved, statelog.WorkspaceReleased, statelog.WorkspaceKept}
		Expect(json.Marshal(ofWorkspace)).To(MatchJSON(`["WorkspaceMoved", "WorkspaceReleased", "WorkspaceKept"]`))
		Expect(json.Marshal([]statelog.Lag{statelog.LagTurn, statelog.LagWork})).To(MatchJSON(`["turn", "work"]`))
		Expect(json.Marshal([]statelog.Cause{statelog.Told, statelog.TellRefused})).To(MatchJSON(`["Told", "TellRefused"]`))
		Expect(statelog.LoneID).To(Equal("main"))
	})
})
