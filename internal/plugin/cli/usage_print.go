package cli

import (
	"cmp"
	"encoding/csv"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
)

// keyColumn is a column that says what a row of the ledger sums up.
type keyColumn struct {
	// name is as in JSON. A column without a title is left out of a table.
	name, title string
	of          func(protocol.UsageRow) string
}

var keyColumns = map[protocol.Grouping][]keyColumn{
	protocol.ByNamespace: {{"namespace", "NAMESPACE", func(r protocol.UsageRow) string { return r.Namespace }}},
	protocol.ByTemplate:  {{"template", "TEMPLATE", func(r protocol.UsageRow) string { return r.Template }}},
	protocol.ByModel:     {{"model", "MODEL", func(r protocol.UsageRow) string { return r.Model }}},
	protocol.ByPerson:    {{"person", "STARTED BY", func(r protocol.UsageRow) string { return r.Person }}},
	protocol.ByDay:       {{"day", "DAY", func(r protocol.UsageRow) string { return r.Day }}},
	protocol.ByRun: {
		{"run", "RUN", func(r protocol.UsageRow) string { return r.Run }},
		{"kind", "", func(r protocol.UsageRow) string { return r.Kind }},
		{"uid", "", func(r protocol.UsageRow) string { return r.UID }},
		{"approvedBy", "APPROVED BY", func(r protocol.UsageRow) string { return strings.Join(r.ApprovedBy, ", ") }},
	},
}

func columnsOf(report viewmodel.UsageReport) (keys []keyColumn) {
	for _, grouping := range report.By {
		keys = append(keys, keyColumns[grouping]...)
	}
	return keys
}

func printUsageTable(s *screen, report viewmodel.UsageReport) {
	if len(report.Rows) == 0 {
		s.printf(plain, "Nothing was spent from %s to %s.\n", report.From, report.To)
		return
	}
	keys := slices.DeleteFunc(columnsOf(report), func(c keyColumn) bool { return c.title == "" })
	var titles []string
	for _, key := range keys {
		titles = append(titles, key.title)
	}
	table := [][]cell{heading(append(titles, "CALLS", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "COST")...)}
	for _, row := range report.Rows {
		var cells []cell
		for _, key := range keys {
			cells = append(cells, cell{text: cmp.Or(key.of(row), "-")})
		}
		table = append(table, append(cells, countCells(row, plain)...))
	}
	total := make([]cell, len(keys))
	total[0] = cell{"Total", bold}
	s.table(append(table, append(total, countCells(report.Total, bold)...)), nil)
	s.printf(faint, "From %s to %s, in UTC.\n", report.From, report.To)
}

func countCells(row protocol.UsageRow, st style) (cells []cell) {
	for _, text := range []string{strconv.FormatInt(row.Calls, 10), tokens(row.InputTokens), tokens(row.OutputTokens),
		tokens(row.CacheReadTokens), tokens(row.CacheWriteTokens), cost(row.Cost)} {
		cells = append(cells, cell{cmp.Or(text, "0"), st})
	}
	return cells
}

// printUsageCSV prints no total, so that a column can be summed.
func printUsageCSV(s *screen, report viewmodel.UsageReport) error {
	keys := columnsOf(report)
	var names []string
	for _, key := range keys {
		names = append(names, key.name)
	}
	records := [][]string{append(names,
		"calls", "inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens", "totalTokens", "cost")}
	for _, row := range report.Rows {
		var record []string
		for _, key := range keys {
			if key.name == string(protocol.ByDay) {
				record = append(record, row.Day)
			} else {
				record = append(record, spreadsheetText(key.of(row)))
			}
		}
		for _, count := range []int64{
			row.Calls, row.InputTokens, row.OutputTokens, row.CacheReadTokens, row.CacheWriteTokens, row.TotalTokens,
		} {
			record = append(record, strconv.FormatInt(count, 10))
		}
		records = append(records, append(record, strconv.FormatFloat(row.Cost, 'f', -1, 64)))
	}
	return csv.NewWriter(s).WriteAll(records)
}

// spreadsheetText keeps a spreadsheet from taking a name for a formula, such as =1+1, or for a number, such as 007.
// An apostrophe goes before all that does not start with a letter. One also goes after each semicolon, since a
// spreadsheet may split cells there: in much of Europe that is the default.
func spreadsheetText(text string) string {
	text = escapeControls(flatten.Replace(text))
	text = strings.ReplaceAll(text, ";", ";'")
	first, _ := utf8.DecodeRuneInString(text)
	isTruth := strings.EqualFold(text, "true") || strings.EqualFold(text, "false")
	if text == "" || unicode.IsLetter(first) && !isTruth {
		return text
	}
	return "'" + text
}
