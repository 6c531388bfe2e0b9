package journal

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = It("On SQLite, only a write that asks for it goes without an fsync", func(ctx context.Context) {
	j, err := OpenSQLite(ctx, GinkgoT().TempDir())
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(j.Close)
	const normal, full = 1, 2
	var levels []int
	note := func(t *tx) { levels = append(levels, value[int](t, `SELECT synchronous FROM pragma_synchronous`)) }
	for _, write := range []func(context.Context, func(*tx)) error{
		j.write, j.writeUnsynced, j.write, j.writeUnsynced, j.writeDeletion,
	} {
		Expect(write(ctx, note)).To(Succeed())
	}
	Expect(levels).To(Equal([]int{full, normal, full, normal, full}))
})
