package tracing

import (
	"encoding/json"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
)

func TestTracing(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Tracing")
}

var _ = It("An attempt that its claimer gives up ends its span, and backdates no later trace", func() {
	tr := &trace{scope: journal.Scope{Kind: v1alpha1.KindWorkflow, Name: "wf"}, attempts: map[string]time.Time{}}
	at := func(second int64, round *statelog.Round, transition statelog.Transition) *tracepb.Span {
		record := statelog.Record{Format: statelog.Format, Round: round, Transitions: []statelog.Transition{transition}}
		data, err := json.Marshal(record)
		Expect(err).NotTo(HaveOccurred())
		return tr.change(protocol.Record{Time: time.Unix(second, 0), Data: data})
	}
	lasts := func(start, end uint64) OmegaMatcher {
		return And(
			HaveField("StartTimeUnixNano", start*uint64(time.Second)),
			HaveField("EndTimeUnixNano", end*uint64(time.Second)))
	}
	created := &statelog.Round{Name: "wf-1", Created: &statelog.Creation{Agent: "helper"}}
	ends := statelog.Transition{Cause: statelog.Summed, From: v1alpha1.Running, Phase: v1alpha1.Failed}

	at(1, created, statelog.Transition{Cause: statelog.Started, RunID: "claimed", Phase: v1alpha1.Running})
	givenUp := at(2, created, statelog.Transition{Cause: statelog.Unclaimed, RunID: "claimed", Phase: v1alpha1.Running})
	Expect(at(3, nil, ends)).To(lasts(1, 3))
	at(100, nil, statelog.Transition{Cause: statelog.Summed, From: v1alpha1.Failed, Phase: v1alpha1.Running})
	Expect(at(101, nil, ends)).To(And(HaveField("Name", "invoke_workflow wf"), lasts(100, 101)))
	Expect(givenUp).To(And(HaveField("Name", "invoke_agent helper"), HaveField("Status", BeNil()), lasts(1, 2)))
})
