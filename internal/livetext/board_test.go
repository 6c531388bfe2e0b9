package livetext_test

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/livetext"
)

func TestLiveText(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Live text")
}

func reply(id string, offset int64, text string) livetext.Piece {
	return livetext.Piece{Kind: livetext.Reply, ID: id, Offset: offset, Text: text, Oldest: offset == 0}
}

var _ = Describe("A board", func() {
	var board *livetext.Board
	BeforeEach(func() { board = &livetext.Board{} })

	It("takes pieces that overlap once, and refuses one after a hole", func() {
		Expect(board.Add(reply("a", 3, "late"))).To(BeFalse())
		Expect(board.Add(reply("a", 0, "one "))).To(BeTrue())
		_, position := board.Since(nil)
		Expect(board.Add(reply("a", 0, "one two"))).To(BeTrue())
		Expect(board.Add(reply("a", 0, "one"))).To(BeTrue())
		Expect(board.Add(reply("a", 9, "four"))).To(BeFalse())

		pieces, position := board.Since(position)
		Expect(pieces).To(HaveExactElements(reply("a", 4, "two")))
		pieces, _ = board.Since(position)
		Expect(pieces).To(BeEmpty())
	})

	It("keeps only the end of a long draft, in whole characters, and lets a slow reader skip to it", func() {
		board.Add(reply("a", 0, "x"))
		_, position := board.Since(nil)
		for range 100 {
			board.Append("a", strings.Repeat("€", 1000))
		}
		pieces, _ := board.Since(position)
		Expect(len(pieces[0].Text)).To(BeNumerically("~", livetext.MaxText-1, 1))
		Expect(utf8.ValidString(pieces[0].Text)).To(BeTrue())
		Expect(pieces[0].End()).To(BeEquivalentTo(300001))

		var next livetext.Board
		next.Add(reply("a", 0, "x"))
		first, second := pieces[0].Halves()
		Expect(next.Add(first) && next.Add(second)).To(BeTrue())
		Expect(next.Read("a", 0)).To(Equal(pieces[0]))
	})

	It("holds one draft in a slot, and gives up old calls before a stream", func() {
		board.Add(reply("a", 0, "old"))
		board.Add(reply("b", 0, "new"))
		board.Append("a", "too late")
		for i := range 20 {
			board.Add(livetext.Piece{Kind: livetext.Call, Name: fmt.Sprint(i), ID: fmt.Sprint(i), Oldest: true})
		}
		Expect(board.Drafts()).To(HaveLen(livetext.MaxDrafts))
		Expect(board.Drafts()).NotTo(ContainElement(HaveField("ID", "a")))
		Expect(board.Read("b", 0).Text).To(Equal("new"))
	})
})
