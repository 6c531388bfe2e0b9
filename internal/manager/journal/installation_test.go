package journal_test

import (
	"bytes"
	"context"
	"database/sql"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
)

// installation has the objects of the given scopes.
type installation struct {
	id     string
	scopes []string
	led    bool
}

func (i installation) ID() string                           { return i.id }
func (i installation) HasLed(context.Context) (bool, error) { return i.led, nil }

func (i installation) Has(_ context.Context, scope journal.Scope) (bool, error) {
	return slices.Contains(i.scopes, scope.ID), nil
}

func (i installation) Lacks(_ context.Context, scope journal.Scope) (bool, error) {
	return !slices.Contains(i.scopes, scope.ID), nil
}

var (
	blue  = installation{id: "blue", scopes: []string{"scope"}, led: true}
	green = installation{id: "green"}
)

func inSQLite(context.Context) journal.Location { return journal.Location{Dir: GinkgoT().TempDir()} }

func inPostgres(ctx context.Context) journal.Location {
	return journal.Location{URL: must(server.NewDatabase(ctx))}
}

// visit opens a journal, lets work use it, and closes it.
func visit(ctx context.Context, where journal.Location, as journal.Installation, work ...func(*journal.Journal)) error {
	j, err := journal.Open(ctx, where, as)
	if err != nil {
		return err
	}
	for _, do := range work {
		do(j)
	}
	return j.Close()
}

func backupOf(ctx context.Context, where journal.Location) string {
	GinkgoHelper()
	var out bytes.Buffer
	Expect(journal.Backup(ctx, where, &out)).To(Succeed())
	return unzip(out.Bytes())
}

// toFormat2 takes from a journal the tables that later formats added.
func toFormat2(ctx context.Context, where journal.Location) {
	driver, source := "pgx", where.URL
	if where.URL == "" {
		driver, source = "sqlite", filepath.Join(where.Dir, "journal.db")
	}
	db := must(sql.Open(driver, source))
	must(db.ExecContext(ctx, `DROP TABLE installation; DROP TABLE absences; DROP TABLE IF EXISTS sent_calls;
		DROP TABLE stores; DROP TABLE packs; DROP TABLE loose_packs; DROP TABLE pack_pieces; DROP TABLE imports;
		DROP TABLE notifications; DROP TABLE ledger; DROP TABLE ledger_scopes; DROP TABLE model_days;
		DROP TABLE IF EXISTS triggers;
		DELETE FROM goose_db_version WHERE version_id > 2`))
	Expect(db.Close()).To(Succeed())
}

func withScope(j *journal.Journal) {
	Expect(j.Commit(context.Background(), journal.Commit{Scope: scopeAt(0)})).To(Succeed())
}

var _ = DescribeTableSubtree("An installation's journal on", func(create func(context.Context) journal.Location) {
	var where journal.Location
	BeforeEach(func(ctx context.Context) {
		where = create(ctx)
		Expect(visit(ctx, where, blue, withScope)).To(Succeed())
	})

	It("is refused to another, which is told whose it is", func(ctx context.Context) {
		before := backupOf(ctx, where)
		Expect(visit(ctx, where, green)).To(And(MatchError(journal.ErrForeign),
			MatchError(ContainSubstring("to blue, and this is green"))))
		Expect(backupOf(ctx, where)).To(Equal(before))
		Expect(visit(ctx, where, installation{id: "blue"})).To(Succeed())
	})

	It("passes to another by adoption, with its scopes as inherited", func(ctx context.Context) {
		Expect(visit(ctx, where, nil, func(j *journal.Journal) {
			Expect(j.Adopt(ctx, "green")).To(Succeed())
			Expect(j.CheckOwner(ctx, "blue")).To(MatchError(journal.ErrForeign))
			Expect(j.Absences(ctx)).To(Equal(map[string]journal.Absence{"scope": {Inherited: true}}))
		})).To(Succeed())
		Expect(visit(ctx, where, green)).To(Succeed())
		Expect(visit(ctx, where, blue)).To(MatchError(journal.ErrForeign))
	})

	It("is restored elsewhere without its owner, and with its scopes as inherited", func(ctx context.Context) {
		elsewhere := create(ctx)
		Expect(visit(ctx, elsewhere, green, func(j *journal.Journal) {
			Expect(j.Restore(ctx, bytes.NewReader(zip(backupOf(ctx, where))), false)).To(Equal(1))
			Expect(j.Absences(ctx)).To(Equal(map[string]journal.Absence{"scope": {Inherited: true}}))
		})).To(Succeed())
		Expect(visit(ctx, elsewhere, green)).To(Succeed())
	})

	It("in format 2 has its usage taken into the ledger, where it counts for the period", func(ctx context.Context) {
		Expect(visit(ctx, where, blue, func(j *journal.Journal) {
			usage := journal.Usage{Calls: 1, Input: 70, Output: 7, Cost: 0.5}
			summary := protocol.CallSummary{Model: "big", Status: 200, InputTokens: 70, OutputTokens: 7, Cost: 0.5}
			must(j.FinishCall(ctx, tryIn("scope", "", 0), nil, usage, summary))
		})).To(Succeed())
		toFormat2(ctx, where)
		Expect(visit(ctx, where, nil, func(j *journal.Journal) {
			Expect(ledgerOf(ctx, j, protocol.ByRun, protocol.ByModel)).To(ConsistOf(
				And(HaveField("Run", "wf"), HaveField("Model", "big"), HaveField("Calls", BeEquivalentTo(1)))))
			sinceYesterday := journal.Budget{Namespace: "team", Model: "big", Since: journal.DayOf(time.Now()) - 1}
			Expect(j.Balance(ctx, sinceYesterday)).To(HaveField("Spent", journal.Amount{Tokens: 77, Cost: 0.5}))
		})).To(Succeed())
	})

	It("in format 2 goes to the installation that has its work", func(ctx context.Context) {
		toFormat2(ctx, where)
		Expect(visit(ctx, where, blue)).To(Succeed())
		Expect(visit(ctx, where, green)).To(MatchError(journal.ErrForeign))
	})
}, Entry("SQLite", inSQLite), Entry("PostgreSQL", inPostgres))

var _ = Describe("A PostgreSQL journal that names no installation", func() {
	It("is not migrated by a manager that has none of its work, nor by a backup", func(ctx context.Context) {
		where := inPostgres(ctx)
		Expect(visit(ctx, where, blue, withScope)).To(Succeed())
		toFormat2(ctx, where)
		Expect(visit(ctx, where, green)).To(MatchError(journal.ErrForeign))
		Expect(backupOf(ctx, where)).To(HavePrefix(`{"belayJournal":2,`))
		Expect(visit(ctx, where, blue)).To(Succeed())
	})

	It("and is empty stays with the cluster whose manager is connected", func(ctx context.Context) {
		where := inPostgres(ctx)
		Expect(visit(ctx, where, nil)).To(Succeed())
		toFormat2(ctx, where)
		running := must(pgx.Connect(ctx, where.URL))
		DeferCleanup(running.Close)
		must(running.Exec(ctx, "LISTEN belay"))
		Expect(visit(ctx, where, green)).To(MatchError(journal.ErrForeign))
		Expect(visit(ctx, where, blue)).To(Succeed())
	})

	It("goes to one of two installations that start at once", func(ctx context.Context) {
		where := inPostgres(ctx)
		var results [2]error
		var both sync.WaitGroup
		for i, as := range []installation{blue, green} {
			both.Go(func() { results[i] = visit(ctx, where, as) })
		}
		both.Wait()
		Expect(results).To(ConsistOf(Succeed(), MatchError(journal.ErrForeign)))
	})
})
