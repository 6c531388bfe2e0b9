package journal_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
)

var _ = DescribeTable("A run's progress leaves out interrupted calls, on", func(ctx context.Context, create database) {
	j := must(create(ctx)(ctx))
	DeferCleanup(j.Close)
	lease := leaseOf("first", "pod")
	Expect(j.Commit(ctx, journal.Commit{Scope: scopeAt(0), Grant: []journal.Lease{lease}})).To(Succeed())
	var seq, progress int64
	// grows writes a record, and reports whether that was progress.
	grows := func(kind protocol.EntryKind, reason string) bool {
		seq++
		Expect(j.Append(ctx, lease, []protocol.Entry{{Seq: seq, Kind: kind, Reason: reason}})).To(Succeed())
		before := progress
		progress = must(j.Progress(ctx, "run"))
		return progress > before
	}

	Expect(grows(protocol.RecordCall, "")).To(BeTrue())
	for range 2 {
		Expect(grows(protocol.EntryToolStart, "")).To(BeFalse())
		Expect(grows(protocol.EntryToolResult, protocol.ReasonInterrupted)).To(BeFalse())
		Expect(grows(protocol.RecordCall, "")).To(BeFalse())
	}
	Expect(grows(protocol.EntryToolStart, "")).To(BeFalse())
	Expect(grows(protocol.EntryToolResult, "")).To(BeTrue())
	Expect(grows(protocol.RecordCall, "")).To(BeTrue())
}, databases)
