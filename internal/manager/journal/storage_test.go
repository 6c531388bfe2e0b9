package journal_test

import (
	"context"

	"github.com/jackc/pgx/v5"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/manager/journal"
)

var _ = It("The journal is unwritable while its database is read-only, and not for one bad write",
	func(ctx context.Context) {
		url := must(server.NewDatabase(ctx))
		j := must(journal.OpenPostgres(ctx, url))
		DeferCleanup(j.Close)
		Expect(j.Beat(ctx, "scope", "no text has \x00")).NotTo(Succeed())
		Expect(j.Unwritable()).To(Succeed())

		conn := must(pgx.Connect(ctx, url))
		DeferCleanup(conn.Close)
		must(conn.Exec(ctx, "ALTER DATABASE "+conn.Config().Database+" SET default_transaction_read_only = on"))
		must(conn.Exec(ctx, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "+
			"WHERE datname = current_database() AND pid <> pg_backend_pid()"))
		Eventually(func() error { _ = j.Beat(ctx, "scope", "pod"); return j.Unwritable() }).Should(
			MatchError(ContainSubstring("read-only")))
		Expect(j.Scopes(ctx)).To(BeEmpty())
	})
