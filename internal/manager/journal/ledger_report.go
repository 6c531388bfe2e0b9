package journal

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/internal/protocol"
)

// MaxUsageRows is the most rows that one reading of the ledger gives.
const MaxUsageRows = 20_000

// ErrTooManyRows refuses a reading of the ledger that would not fit in memory.
var ErrTooManyRows = fmt.Errorf("that is more than %d rows; ask for fewer days, or fewer groupings", MaxUsageRows)

// usageSums adds up the columns that the ledger and the table usage share.
const usageSums = `CAST(coalesce(sum(calls), 0) AS BIGINT), CAST(coalesce(sum(input), 0) AS BIGINT),
	CAST(coalesce(sum(output), 0) AS BIGINT), CAST(coalesce(sum(cache_read), 0) AS BIGINT),
	CAST(coalesce(sum(cache_write), 0) AS BIGINT), coalesce(sum(cost), 0)`

// LedgerQuery asks for the sums of a namespace's days from From to To, both included.
type LedgerQuery struct {
	Namespace string
	From, To  Day
	By        []protocol.Grouping
}

// ledgerRow is what a row of the query is scanned into.
type ledgerRow struct {
	protocol.UsageRow
	day       int64
	approvers []byte
}

// keyColumn is a column by which a grouping keeps rows apart.
type keyColumn struct {
	grouping protocol.Grouping
	sql      string
	into     any
}

func (r *ledgerRow) keyColumns() []keyColumn {
	return []keyColumn{
		{protocol.ByNamespace, `l.namespace`, &r.Namespace},
		{protocol.ByDay, `l.day`, &r.day},
		{protocol.ByTemplate, `coalesce(s.template, '')`, &r.Template},
		{protocol.ByModel, `l.model`, &r.Model},
		{protocol.ByPerson, `coalesce(s.started_by, '')`, &r.Person},
		{protocol.ByRun, `coalesce(s.name, '')`, &r.Run},
		{protocol.ByRun, `coalesce(s.kind, '')`, &r.Kind},
		{protocol.ByRun, `CASE WHEN s.kind = '' THEN '' ELSE l.scope END`, &r.UID},
		{protocol.ByRun, `coalesce(s.approved_by, '[]')`, &r.approvers},
	}
}

// Ledger returns the sums that a query asks for, in no order.
func (j *Journal) Ledger(ctx context.Context, q LedgerQuery) ([]protocol.UsageRow, error) {
	var row ledgerRow
	var keys []string
	var into []any
	for _, column := range row.keyColumns() {
		// With the namespace there is always a column to group by, and no row where nothing was spent.
		if column.grouping == protocol.ByNamespace || slices.Contains(q.By, column.grouping) {
			keys, into = append(keys, column.sql), append(into, column.into)
		}
	}
	into = append(into,
		&row.Calls, &row.InputTokens, &row.OutputTokens, &row.CacheReadTokens, &row.CacheWriteTokens, &row.Cost)
	query := fmt.Sprintf(`SELECT %[1]s, %[2]s FROM ledger l LEFT JOIN ledger_scopes s ON s.scope = l.scope
		WHERE l.namespace = $1 AND l.day BETWEEN $2 AND $3 GROUP BY %[1]s`, strings.Join(keys, ", "), usageSums)

	found := []protocol.UsageRow{}
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		if len(found) == MaxUsageRows {
			return ErrTooManyRows
		}
		row = ledgerRow{approvers: []byte("[]")}
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if slices.Contains(q.By, protocol.ByDay) {
			row.Day = Day(row.day).String()
		}
		row.TotalTokens = row.InputTokens + row.OutputTokens + row.CacheReadTokens + row.CacheWriteTokens
		err := json.Unmarshal(row.approvers, &row.ApprovedBy)
		found = append(found, row.UsageRow)
		return err
	}, query, q.Namespace, int64(q.From), int64(q.To))
	return found, t.err
}
