package cli

import (
	"encoding/csv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
)

var _ = DescribeTable("A name in the CSV of usage stays text", func(name, want string) {
	report := viewmodel.UsageReport{By: []protocol.Grouping{protocol.ByDay, protocol.ByPerson}}
	report.SetRows([]protocol.UsageRow{{Day: "2027-01-31", Person: name, Calls: 1, Cost: 0.25}})
	var out strings.Builder
	s := newScreen(&out)
	Expect(printUsageCSV(s, report)).To(Succeed())
	Expect(s.Flush()).To(Succeed())
	Expect(csv.NewReader(strings.NewReader(out.String())).ReadAll()).To(HaveExactElements(
		HaveLen(9), []string{"2027-01-31", want, "1", "0", "0", "0", "0", "0", "0.25"}))
},
	Entry(nil, "dev@example.com", "dev@example.com"),
	Entry(nil, `a, "b"`, `a, "b"`),
	Entry(nil, "=1+1", "'=1+1"),
	Entry(nil, "+1", "'+1"),
	Entry(nil, "-1", "'-1"),
	Entry(nil, "@SUM(A1)", "'@SUM(A1)"),
	Entry(nil, "＝1+1", "'＝1+1"),
	Entry(nil, "\t=1", "' =1"),
	Entry(nil, "a\r\n=1", `a\u000d =1`),
	Entry(nil, "a;=1", "a;'=1"),
	Entry(nil, "007", "'007"),
	Entry(nil, "true", "'true"),
	Entry(nil, "a\x1b[2J", `a\u001b[2J`))
