package protocol_test

import (
	"strings"
	"unicode/utf8"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"belay.dev/belay/internal/protocol"
)

var _ = It("Cut and Tail keep as many whole characters as fit", func() {
	rapid.Check(GinkgoT(), func(t *rapid.T) {
		text := rapid.String().Draw(t, "text")
		limit := rapid.IntRange(0, len(text)+1).Draw(t, "limit")
		start, end := protocol.Cut(text, limit), protocol.Tail(text, limit)
		Expect(strings.HasPrefix(text, start) && strings.HasSuffix(text, end)).To(BeTrue())
		for _, kept := range []string{start, end} {
			Expect(utf8.ValidString(kept)).To(BeTrue())
			Expect(len(kept)).To(And(BeNumerically("<=", limit), BeNumerically(">", limit-utf8.UTFMax)))
		}
	})
})

var _ = DescribeTable("A command is refused if it is", func(command, cause string) {
	Expect(protocol.CheckCommand(command)).To(MatchError(ContainSubstring(cause)))
},
	Entry("blank", " \n", "empty"),
	Entry("cut short by a NUL", "a\x00b", "NUL"),
	Entry("too long", strings.Repeat("x", protocol.MaxCommand+1), "longer than"),
)

var _ = Describe("What a command printed", func() {
	It("follows the cause, with a heading for each stream that has text", func() {
		printed := protocol.PrintedIn([]protocol.Entry{
			{Kind: protocol.EntryLog, Text: "a", Stdout: true},
			{Kind: protocol.EntryCheckpoint, Text: "id"},
			{Kind: protocol.EntryLog, Text: "b\n", Stdout: true},
		})
		Expect(printed.After("cause", 100)).To(Equal("cause\n\nStandard output:\nab"))
	})

	It("keeps both ends of both streams within any reasonable limit", func() {
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			filler := func(name string) string { return strings.Repeat("é", rapid.IntRange(0, 2000).Draw(t, name)) }
			printed := protocol.Printed{Stdout: "<" + filler("stdout") + ">", Stderr: "{" + filler("stderr") + "}"}
			limit := rapid.IntRange(200, 9000).Draw(t, "limit")
			text, shortened := printed.After("cause", limit)
			Expect(len(text)).To(BeNumerically("<=", limit))
			Expect(utf8.ValidString(text)).To(BeTrue())
			Expect(text).To(MatchRegexp(`(?s)^cause.*<.*>.*\{.*\}$`))
			Expect(shortened).To(Equal(strings.Contains(text, "left out")))
		})
	})
})
