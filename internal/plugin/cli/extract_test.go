package cli

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// archive packs entries of the forms "folder/", "link -> target" and "file". A file holds its own name.
func archive(entries ...string) *bytes.Buffer {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, entry := range entries {
		header := &tar.Header{Name: entry, Typeflag: tar.TypeReg, Mode: 0o4777, Size: int64(len(entry))}
		if name, target, ok := strings.Cut(entry, " -> "); ok {
			header = &tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
		} else if strings.HasSuffix(entry, "/") {
			header = &tar.Header{Name: entry, Typeflag: tar.TypeDir}
		}
		Expect(w.WriteHeader(header)).To(Succeed())
		Expect(io.WriteString(w, entry[:header.Size])).Error().NotTo(HaveOccurred())
	}
	Expect(w.Close()).To(Succeed())
	return &out
}

var _ = Describe("Extracting a copy", func() {
	var outer, target string
	var skipped []string
	extract := func(base string, from io.Reader) error {
		x := extraction{target: target, base: base, skipped: func(name, _ string) { skipped = append(skipped, name) }}
		return x.extract(from)
	}
	BeforeEach(func() {
		outer, skipped = GinkgoT().TempDir(), nil
		target = filepath.Join(outer, "copy")
	})
	AfterEach(func() {
		entries, err := os.ReadDir(outer)
		Expect(err).NotTo(HaveOccurred())
		Expect(
			entries,
		).To(Or(BeEmpty(), ConsistOf(HaveField("Name()", "copy"))), "nothing is written beside the target")
	})

	It("gives a file the target's name, without its setuid bit", func() {
		Expect(extract("a.txt", archive("a.txt"))).To(Succeed())
		Expect(os.ReadFile(target)).To(BeEquivalentTo("a.txt"))
		Expect(os.Stat(target)).To(HaveField("Mode()", BeEquivalentTo(0o755)))
	})

	It("copies a folder with its inner links, also over an earlier copy", func() {
		for range 2 {
			Expect(extract("out", archive("out/", "out/link -> sub/file", "out/sub/", "out/sub/file"))).To(Succeed())
		}
		Expect(os.ReadFile(filepath.Join(target, "link"))).To(BeEquivalentTo("out/sub/file"))
		Expect(skipped).To(BeEmpty())
	})

	It("leaves out links that lead out of the copy, directly or through another", func() {
		Expect(
			extract(
				"",
				archive(
					"absolute -> "+outer,
					"up -> ..",
					"here -> .",
					"indirect -> here/..",
					"dangling -> missing/../..",
				),
			),
		).To(Succeed())
		Expect(skipped).To(ConsistOf("absolute", "up", "indirect", "dangling"))
		Expect(os.ReadDir(target)).To(ConsistOf(HaveField("Name()", "here")))
	})

	DescribeTable("refuses to write outside the target", func(base string, entries ...string) {
		Expect(extract(base, archive(entries...))).NotTo(Succeed())
	},
		Entry("by a name", "", "../evil"),
		Entry("by a name within a folder", "out", "out/", "out/../../evil"),
		Entry("through a link of the archive", "", "up -> ..", "up/evil"),
		Entry("beside a single file", "a", "a", "a/evil"),
		Entry("what was not asked for", "a", "evil"),
	)

	It("does not write through a link that was there", func() {
		Expect(os.Mkdir(target, 0o755)).To(Succeed())
		Expect(os.Symlink("..", filepath.Join(target, "up"))).To(Succeed())
		Expect(extract("", archive("up/evil"))).NotTo(Succeed())
	})

	It("keeps the old file if the new one is cut off", func() {
		Expect(os.WriteFile(target, []byte("old"), 0o600)).To(Succeed())
		Expect(extract("a.txt", io.LimitReader(archive("a.txt"), 514))).To(MatchError(io.ErrUnexpectedEOF))
		Expect(os.ReadFile(target)).To(BeEquivalentTo("old"))
	})
})
