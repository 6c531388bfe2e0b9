package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

// SetPrices gives the AgentModel "default" the prices that a cost budget needs.
func (s *Space) SetPrices() {
	GinkgoHelper()
	s.SetModel("default", s.Model, scripted.Anthropic, "pricing: {input: 2, output: 10}")
}

// Ledger reads the Space's ledger by run as a user does, through the API server of the real cluster.
func (s *Space) Ledger() (rows []protocol.UsageRow, err error) {
	data, err := s.Clientset.CoreV1().RESTClient().Get().Namespace("belay-system").Resource("services").
		Name("https:belay-gateway:443").SubResource("proxy").Suffix(protocol.UsagePath).
		Param("from", "2000-01-01").Param("to", "2999-01-01").Param("by", string(protocol.ByRun)).
		SetHeader(protocol.HeaderToken, s.ReaderToken()).DoRaw(context.Background())
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &rows)
	return rows, err
}

// tally has calls, and then input, output, cache-read and cache-write tokens.
type tally [5]int64

func (t *tally) add(more tally) {
	for i := range t {
		t[i] += more[i]
	}
}

// ledger: its sums are the model's own, exactly, but for two sorts of call. One that broke off counts with what had
// come of it. One that was lost with its manager, and so made again, counts by an estimate, in full, or not at all.
func (a *audit) ledger(s *Space) {
	var least, leeway tally
	answered := map[string]bool{}
	for _, call := range slices.Backward(s.Model.Calls()) {
		if a.runs[call.RunID] == "" || call.Failed {
			continue
		}
		u, turn := call.Usage, fmt.Sprint(call.RunID, " ", call.Turn())
		billed := tally{1, int64(u.Input), int64(u.Output), int64(u.CacheRead), int64(u.CacheWrite)}
		if answered[turn] {
			leeway.add(billed)
		} else {
			least.add(billed)
		}
		answered[turn] = true
	}
	for _, r := range a.History {
		if r.Kind != protocol.RecordCall {
			continue
		}
		call := decode[protocol.CallSummary](r)
		counted := tally{1, call.InputTokens, call.OutputTokens, call.CacheReadTokens, call.CacheWriteTokens}
		switch {
		case call.Status == 0 && call.Estimated:
			leeway.add(counted)
		case call.Status != 0 && call.Error != "":
			least.add(counted)
		}
	}
	if len(a.Outages) == 0 {
		leeway = tally{}
	}

	var ledger tally
	for _, row := range a.Ledger {
		if row.UID == string(a.workflow.UID) {
			ledger.add(tally{row.Calls, row.InputTokens, row.OutputTokens, row.CacheReadTokens, row.CacheWriteTokens})
		}
	}
	for i := range ledger {
		if ledger[i] < least[i] || ledger[i] > least[i]+leeway[i] {
			a.breach("the ledger counts %v, and the model %v with up to %v lost", ledger, least, leeway)
			return
		}
	}
}
