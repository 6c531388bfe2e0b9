package merge_test

import (
	"context"
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/merge"
)

// BenchmarkMerge merges tasks that have each changed one file of a repository with 20,000.
func BenchmarkMerge(b *testing.B) {
	w := newWorld(NewWithT(b), b.TempDir())
	p := w.start(`mkdir $(seq -f d%g 0 199)
		for ((i = 0; i < 20000; i++)); do printf 'line %s of file '$i'\n' {1..50} >d$((i % 200))/t$i; done
		git init -q; git -c core.bigFileThreshold=1 add .; git -c gc.auto=0 commit -qm Start`)
	base := p.save()
	w.head = base
	mergeTask := func(i int) {
		b.StopTimer()
		p.checkOut(base)
		p.sh(fmt.Sprintf(`echo changed >>d%d/t%d`, i%200, i))
		request := merge.Request{Base: base, Head: w.head, Own: p.save(), Task: "coder"}
		b.StartTimer()
		result, err := w.merger.Merge(context.Background(), w.store, request)
		w.Expect(err).NotTo(HaveOccurred())
		w.head = result.Files
	}
	mergeTask(0)
	first := b.Elapsed()
	for i := 1; b.Loop(); i++ {
		mergeTask(i)
	}
	b.ReportMetric(first.Seconds(), "s/first-merge")
}
