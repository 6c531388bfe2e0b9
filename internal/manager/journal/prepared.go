package journal

import (
	"context"
	"database/sql"
	"errors"
	"sync"
)

// prepared parses each query once.
type prepared struct {
	prepare    func(context.Context, string) (*sql.Stmt, error)
	statements sync.Map
}

func (p *prepared) statement(ctx context.Context, query string) (*sql.Stmt, error) {
	known, ok := p.statements.Load(query)
	if !ok {
		stmt, err := p.prepare(ctx, query)
		if err != nil {
			return nil, err
		}
		known, ok = p.statements.LoadOrStore(query, stmt)
		if ok {
			_ = stmt.Close()
		}
	}
	return known.(*sql.Stmt), nil
}

func (p *prepared) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	stmt, err := p.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.ExecContext(ctx, args...)
}

// QueryContext does not pass on a cancellation, which would cost a goroutine for each query.
func (p *prepared) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	stmt, err := p.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.QueryContext(context.WithoutCancel(ctx), args...)
}

func (p *prepared) close() (err error) {
	for _, stmt := range p.statements.Range {
		err = errors.Join(err, stmt.(*sql.Stmt).Close())
	}
	return err
}
