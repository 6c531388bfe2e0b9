package journal

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = It("One failure in a group commit undoes only its own writes, and nothing runs again",
	func(ctx context.Context) {
		j, err := OpenSQLite(ctx, GinkgoT().TempDir())
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(j.Close)
		var runs []string
		insert := func(name string, result error) *transaction {
			return &transaction{work: func(q querier) error {
				runs = append(runs, name)
				_, err := q.ExecContext(ctx, `INSERT INTO cursors (name, id) VALUES ($1, 0)`, name)
				if err != nil {
					return err
				}
				return result
			}}
		}
		group := []*transaction{insert("first", nil), insert("stale", ErrLeaseLost), insert("first", nil),
			insert("last", nil)}
		j.driver.(*sqlite).commitGroup(ctx, group) // The writer's own goroutine has nothing to do meanwhile.

		Expect(runs).To(Equal([]string{"first", "stale", "first", "last"}))
		Expect([]error{group[0].err, group[1].err, group[2].err, group[3].err}).To(HaveExactElements(
			Succeed(), MatchError(ErrLeaseLost), MatchError(ContainSubstring("UNIQUE")), Succeed()))
		Expect(column[string](j.read(ctx), `SELECT name FROM cursors`)).To(ConsistOf("first", "last"))
	})
