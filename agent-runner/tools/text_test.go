package tools_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
)

func asIs(text string) string { return text }

func withBOM(text string) string { return "\ufeff" + text }

func inUTF16LE(text string) string { return inUTF16(binary.LittleEndian, text) }

func inUTF16BE(text string) string { return inUTF16(binary.BigEndian, text) }

func inUTF16(order binary.AppendByteOrder, text string) string {
	var content []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		content = order.AppendUint16(content, unit)
	}
	return string(content)
}

var (
	numberedRow = regexp.MustCompile(`(?m)^ *\d+\t(.*)$`)
	fileGoesOn  = regexp.MustCompile(`Read the rest with offset (\d+)`)
	lineGoesOn  = regexp.MustCompile(`offset (\d+), limit 1 and column (\d+)`)
)

// readAll reads a file page by page, and returns its lines as they are shown and its last page.
func (c *conversation) readAll(path string) (lines []string, page string) {
	for next := []string{"", "1"}; next != nil; next = fileGoesOn.FindStringSubmatch(page) {
		page = c.turn("Read", args{"file_path": path, "offset": next[1]}).Text
		for _, row := range numberedRow.FindAllStringSubmatch(page, -1) {
			lines = append(lines, row[1])
		}
	}
	return lines, page
}

// A drawnFile is a text file whose lines all differ.
type drawnFile struct {
	lines, endings []string
	encode         func(string) string
}

func (f drawnFile) content() string {
	var text strings.Builder
	for i, line := range f.lines {
		text.WriteString(line + f.endings[i])
	}
	return f.encode(text.String())
}

func drawFile(t *rapid.T) drawnFile {
	words := []string{"plain", " ", "\t", "ação", "日本語", "😀", "?", secret, "[REDACTED]", "⟦0xE9⟧", "\r", "\ufffd",
		strings.Repeat("long é ", 1500)}
	encodings := []func(string) string{asIs, withBOM, inUTF16LE, inUTF16BE}
	if rapid.Bool().Draw(t, "another character set") {
		words, encodings = append(words, "Aten\xe7\xe3o", "\x93\xfa\x96{", strings.Repeat("\xe9", 1000)), encodings[:2]
	}
	f := drawnFile{encode: rapid.SampledFrom(encodings).Draw(t, "encoding")}
	endings := rapid.SampledFrom([][]string{{"\n"}, {"\r\n"}, {"\n", "\r\n"}}).Draw(t, "endings")
	for i := range rapid.IntRange(1, 8).Draw(t, "lines") {
		line := fmt.Sprintf("<%d>", i) + strings.Join(rapid.SliceOfN(rapid.SampledFrom(words), 0, 4).Draw(t, "words"), "")
		ending := rapid.SampledFrom(endings).Draw(t, "ending")
		if strings.HasSuffix(line, "\r") {
			ending = "\r\n"
		}
		f.lines, f.endings = append(f.lines, line), append(f.endings, ending)
	}
	if rapid.Bool().Draw(t, "no last ending") {
		f.endings[len(f.endings)-1] = ""
	}
	return f
}

var _ = Describe("A text file", func() {
	put := func(content string) string {
		path := filepath.Join(workspace.Dir, "f")
		Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
		return path
	}

	It("changes only as the model meant, whatever its encoding, endings, long lines and Secrets", func() {
		model := newConversation()
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			g := NewWithT(t)
			file := drawFile(t)
			path := put(file.content())
			shown, lastPage := model.readAll("f")
			g.Expect(shown).To(HaveLen(len(file.lines)))
			g.Expect(strings.Join(shown, "")).NotTo(ContainSubstring(secret))
			index := rapid.IntRange(0, len(shown)-1)

			tool, in := "Write", args{"file_path": "f"}
			if rapid.Bool().Draw(t, "edit") {
				// The text to replace runs over one line or several, and its first line gets a new start.
				from := index.Draw(t, "from")
				to := max(from, index.Draw(t, "to"))
				old, _, _ := strings.Cut(strings.Join(shown[from:to+1], "\n"), " [line cut]")
				// A cut may have gone through a mark, or through the codes of one character.
				if len(old) > 4000 {
					old = strings.ToValidUTF8(old[:strings.Index(old, ">")+1], "")
				}
				tool, in["old_string"], in["new_string"] = "Edit", old, old+"+"
				file.lines = withPlusAfter(file.lines, shown, from, old)
			} else {
				for _, i := range rapid.SliceOfN(index, 0, 3).Draw(t, "changed lines") {
					shown[i], file.lines[i] = fmt.Sprint("new ", i), fmt.Sprint("new ", i)
				}
				in["content"] = strings.Join(shown, "\n") + "\n"
				if strings.Contains(lastPage, "no line ending") {
					in["content"] = strings.Join(shown, "\n")
				}
			}
			before, _ := os.ReadFile(path)
			result := model.turn(tool, in)
			want := file.content()
			if result.IsError {
				// Only a changed line with several marks may leave it unclear what each stands for.
				g.Expect(result).To(fails("not clear which value"))
				g.Expect(tool).To(Equal("Edit"))
				want = string(before)
			}
			g.Expect(os.ReadFile(path)).To(BeEquivalentTo(want))
		})
	})

	It("shows the bytes of another character set as codes, and warns of mixing UTF-8 in", func() {
		path := put("Aten\xe7\xe3o\n")
		Expect(call("Read", args{"file_path": "f"}).Text).To(HavePrefix("     1\tAten⟦0xE7⟧⟦0xE3⟧o\n[The text has bytes that are not UTF-8."))
		Expect(call("Grep", args{"pattern": "Aten..o"})).To(says("/w/f:1:Aten⟦0xE7⟧⟦0xE3⟧o\n"))
		Expect(call("Edit", args{"file_path": "f", "old_string": "Atenção", "new_string": "x"})).To(fails("codes"))
		Expect(call("Edit", args{"file_path": "f", "old_string": "o", "new_string": "o é"}).Text).To(ContainSubstring("stored as UTF-8"))
		Expect(os.ReadFile(path)).To(BeEquivalentTo("Aten\xe7\xe3o é\n"))
	})

	It("can be read to the last byte of a long line, and shows a match anywhere in it", func() {
		var line strings.Builder
		for i := range 20000 {
			line.WriteString("é" + strconv.Itoa(i))
		}
		put("first\n" + line.String() + "\n")
		page := call("Read", args{"file_path": "f", "offset": 2}).Text
		var whole string
		for {
			whole += strings.TrimSuffix(numberedRow.FindStringSubmatch(page)[1], " [line cut]")
			next := lineGoesOn.FindStringSubmatch(page)
			if next == nil {
				break
			}
			page = call("Read", args{"file_path": "f", "offset": next[1], "limit": 1, "column": next[2]}).Text
		}
		Expect(whole).To(Equal(line.String()))
		Expect(call("Grep", args{"pattern": "é12345é"}).Text).To(MatchRegexp(`^/w/f:2:\[from column \d+\] .*é12345é.* \[line cut\]\n$`))
		Expect(call("Read", args{"file_path": "f", "column": 9})).To(fails("line 1 has only 5 bytes"))
	})

	It("is not changed if it is read-only", func() {
		Expect(os.Chmod(put("a"), 0o444)).To(Succeed())
		Expect(call("Edit", args{"file_path": "f", "old_string": "a", "new_string": "b"})).To(fails("read-only"))
		Expect(call("Write", args{"file_path": "f", "content": "b"})).To(fails("read-only"))
		Expect(sh("cat f")).To(Equal("a"))
	})
})

// withPlusAfter returns a file's lines with a plus sign at the end of old, which is shown from the line from on.
func withPlusAfter(lines, shown []string, from int, old string) []string {
	lines = slices.Clone(lines)
	last := from + strings.Count(old, "\n")
	if strings.HasSuffix(old, shown[last]) {
		lines[last] += "+"
	} else {
		lines[last] = strings.Replace(lines[last], ">", ">+", 1)
	}
	return lines
}
