package journal

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3/lock"
	"k8s.io/apimachinery/pkg/util/wait"
)

// postgres lets several managers share a journal. They wake each other with NOTIFY.
type postgres struct {
	config    *pgx.ConnConfig
	db, packs *sql.DB
	stop      context.CancelFunc
	running   sync.WaitGroup
}

const listenStatement = "LISTEN belay"

// OpenPostgres opens or creates the journal at a connection URL, whichever installation's it is.
func OpenPostgres(ctx context.Context, url string) (*Journal, error) {
	return openPostgres(ctx, url, nil)
}

func parsePostgresURL(url string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// The parser's error quotes the URL, and cannot always find the password in a malformed one.
		return nil, errors.New("the journal's URL is not a PostgreSQL connection URL " +
			"such as postgres://user:password@host/database")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 5 * time.Second
	}
	// A frozen manager must not hold the rows that it has locked.
	config.RuntimeParams["idle_in_transaction_session_timeout"] = "10s"
	return config, nil
}

// admitInTurn holds a lock around admit, so that of two installations that start at once only one
// gets a new journal.
func admitInTurn(ctx context.Context, db *sql.DB, as Installation) error {
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 300))
	if err != nil {
		return err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if err := locker.SessionLock(ctx, conn); err != nil {
		return err
	}
	err = database{postgresDialect, db}.admit(ctx, as)
	return errors.Join(err, locker.SessionUnlock(ctx, conn))
}

func openPostgres(ctx context.Context, url string, as Installation) (*Journal, error) {
	config, err := parsePostgresURL(url)
	if err != nil {
		return nil, err
	}
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	if err := admitInTurn(ctx, db, as); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	open, stop := context.WithCancel(context.WithoutCancel(ctx))
	p := &postgres{config: config, db: db, packs: stdlib.OpenDB(*config), stop: stop}
	p.packs.SetMaxOpenConns(packConnections)
	p.packs.SetMaxIdleConns(packConnections)
	j := &Journal{driver: p}
	p.running.Go(func() {
		wait.UntilWithContext(open, func(ctx context.Context) {
			// All topics are published at first, for whatever was announced while nobody listened.
			listen(ctx, config, listenStatement, j.publishAll, func(topic string) { j.publish(topic) })
		}, time.Second/2)
	})
	p.running.Go(func() { wait.UntilWithContext(open, j.probe, 2*time.Second) })
	return j, nil
}

// probe makes a write like a heartbeat's, for Unwritable to judge. The leader may have no other, while the
// heartbeats that it waits for fail on another manager.
func (j *Journal) probe(ctx context.Context) {
	_ = j.write(ctx, func(t *tx) {
		t.exec(`LOCK TABLE runners IN ROW EXCLUSIVE MODE`)
		t.exec(`UPDATE installation SET id = id`)
	})
}

// listen passes on announcements until the connection breaks.
func listen(ctx context.Context, config *pgx.ConnConfig, statement string, connected func(), hear func(string)) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return
	}
	defer func() { _ = conn.Close(ctx) }()
	if _, err := conn.Exec(ctx, statement); err != nil {
		return
	}
	connected()
	for {
		note, err := conn.WaitForNotification(ctx)
		if err != nil {
			return
		}
		hear(note.Payload)
	}
}

func (p *postgres) reader() querier { return p.db }

func (p *postgres) direct() database { return database{postgresDialect, p.db} }

func (p *postgres) packStorage() PackStorage { return packRows{database{postgresDialect, p.packs}} }

func (p *postgres) transact(ctx context.Context, work func(querier) error) error {
	for {
		t, err := p.db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		err = work(t)
		if err == nil {
			return t.Commit()
		}
		_ = t.Rollback()
		if postgresCode(err) != pgDeadlock {
			return err
		}
	}
}

func (p *postgres) transactDeletion(ctx context.Context, work func(querier) error) error {
	return p.transact(ctx, work)
}

func (*postgres) announce(ctx context.Context, q querier, topics []string) error {
	if len(topics) == 0 {
		return nil
	}
	_, err := q.ExecContext(ctx, "SELECT pg_notify('belay', topic) FROM unnest($1::text[]) AS topic", topics)
	return err
}

func (p *postgres) close() error {
	p.stop()
	p.running.Wait()
	return errors.Join(p.db.Close(), p.packs.Close())
}
