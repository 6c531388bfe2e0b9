package statelog_test

import (
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

func TestStateLog(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "State log")
}

// backupLine has what these tests need of a line in a backup.
type backupLine struct {
	Table string
	Row   json.RawMessage
}

// storedLogs returns the state records in a fixture's backup, by the name of their workflow or lone task.
func storedLogs(fixture string) map[string][]protocol.Record {
	GinkgoHelper()
	file, err := os.Open(filepath.Join("../../test/fixtures", fixture, "backup.jsonl.gz"))
	Expect(err).NotTo(HaveOccurred())
	defer file.Close()
	plain, err := gzip.NewReader(file)
	Expect(err).NotTo(HaveOccurred())

	names, byScope := map[string]string{}, map[string][]protocol.Record{}
	for lines := json.NewDecoder(plain); lines.More(); {
		var line backupLine
		Expect(lines.Decode(&line)).To(Succeed())
		switch line.Table {
		case "scopes":
			var scope struct{ Scope, Name string }
			Expect(json.Unmarshal(line.Row, &scope)).To(Succeed())
			names[scope.Scope] = scope.Name
		case "records":
			var row struct {
				ID, At                 int64
				Scope, Task, Run, Kind string
				Data                   struct{ Text string }
			}
			Expect(json.Unmarshal(line.Row, &row)).To(Succeed())
			if row.Kind == protocol.RecordState {
				byScope[row.Scope] = append(byScope[row.Scope], protocol.Record{
					ID: row.ID, Time: time.UnixMicro(row.At), Task: row.Task, RunID: row.Run, Kind: row.Kind,
					Data: []byte(row.Data.Text),
				})
			}
		}
	}
	logs := map[string][]protocol.Record{}
	for scope, records := range byScope {
		logs[names[scope]] = records
	}
	Expect(logs["wf"]).NotTo(BeEmpty())
	return logs
}

func readAll(stored []protocol.Record) []statelog.Record {
	GinkgoHelper()
	records, err := statelog.ReadAll(stored)
	Expect(err).NotTo(HaveOccurred())
	return records
}

// stateRecords returns a log whose records have the given data, and were stored after any time in that.
func stateRecords(data ...string) (stored []protocol.Record) {
	at := time.Date(2028, 1, 1, 0, 0, 0, 0, time.UTC)
	for i, one := range data {
		record := protocol.Record{ID: int64(i + 1), Time: at, Kind: protocol.RecordState, Data: []byte(one)}
		stored = append(stored, record)
	}
	return stored
}
