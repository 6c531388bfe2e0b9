package tools_test

import (
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/redact"
)

var _ = Describe("What Read does not show", func() {
	const key = "-----BEGIN KEY-----\nAAAAAAAAAAAAAAAAAAAA\nBBBBBBBBBBBBBBBBBBBB\n-----END OF KEY-----"
	const refused = "refused"
	long := strings.Repeat("x", 3000)
	// changes reads a file and makes a call, which must leave the file as wanted or be refused.
	changes := func(before, tool string, in args, want string) {
		GinkgoHelper()
		workspace.Secrets = redact.New([]string{"postgres", "hunter22", key}, nil)
		path := filepath.Join(workspace.Dir, "f")
		Expect(os.WriteFile(path, []byte(before), 0o600)).To(Succeed())
		model := newConversation()
		model.turn("Read", args{"file_path": "f"})
		in["file_path"] = "f"
		result := model.turn(tool, in)
		Expect(result.IsError).To(Equal(want == refused), result.Text)
		if want == refused {
			want = before
		}
		Expect(os.ReadFile(path)).To(BeEquivalentTo(want))
	}
	// R stands for the mark in what the model writes.
	marked := strings.NewReplacer("R", redact.Mark).Replace

	DescribeTable("is kept by Write", func(before, written, want string) {
		changes(before, "Write", args{"content": marked(written)}, want)
	},
		Entry("in lines that are unchanged",
			"image: postgres:17\nport: 1\npw: hunter22\n", "image: R:17\nport: 2\npw: R\n",
			"image: postgres:17\nport: 2\npw: hunter22\n"),
		Entry("in lines that move", "a: postgres\nb: hunter22\n", "b: R\nc\na: R\n", "b: hunter22\nc\na: postgres\n"),
		Entry("in a line that changes", "url: pg://postgres:hunter22@a\n", "  url: pg://R:R@b\n",
			"  url: pg://postgres:hunter22@b\n"),
		Entry("in lines that look alike", "pw: postgres\n1\npw: hunter22\n", "pw: R\n2\npw: R\n",
			"pw: postgres\n2\npw: hunter22\n"),
		Entry("in a Secret of several lines", "1\n"+key+"\n", "2\nR\nR\nR\nR\n", "2\n"+key+"\n"),
		Entry("beside a mark that is in the file", marked("a: R\nb: postgres\n"), "0\na: R!\nb: R\n1\n",
			marked("0\na: R!\nb: postgres\n1\n")),
		Entry("in a long line", long+"\n1\n", long[:2000]+" [line cut]\n2\n", long+"\n2\n"),
		Entry("in bytes that are not UTF-8", "caf\xe9\n1\n", "caf?\n2?\n", "caf\xe9\n2?\n"),
		Entry("in line endings", "a\r\nb\r\nc\n", "a\nx\nc\n", "a\r\nx\r\nc\n"),
		Entry("and a mark is plain text where nothing was hidden", "a\n", "log(R)\n", marked("log(R)\n")),

		Entry("or the call is refused, for a new mark", "a: postgres\n", "a: R\nb: R\n", refused),
		Entry("or the call is refused, for marks that could be either",
			"1\npw: postgres\npw: hunter22\n1\n", "2\npw: R\npw: R\n2\n", refused),
		Entry("or the call is refused, for one mark in place of several lines", key+"\n1\n", "R\n2\n", refused),
		Entry("or the call is refused, for a changed long line", long+"\n", "y"+long[:1999]+" [line cut]\n", refused),
		Entry("or the call is refused, for a changed line that is not UTF-8", "caf\xe9 1\n", "caf? 2\n", refused),
	)

	DescribeTable("is kept by Edit", func(before, from, to string, all bool, want string) {
		changes(before, "Edit", args{"old_string": marked(from), "new_string": marked(to), "replace_all": all}, want)
	},
		Entry("within the match", "a: hunter22\nimage: postgres:17\n", "image: R:17", "image: R:18", false,
			"a: hunter22\nimage: postgres:18\n"),
		Entry("in each match", "a=postgres;a=hunter22", "a=R", "a=R!", true, "a=postgres!;a=hunter22!"),
		Entry("in a copied line", "a: postgres\nend\n", "end", "a: R\nend", false, "a: postgres\na: postgres\nend\n"),
		Entry("where the text also occurs inside a Secret", "post postgres", "post", "get", true, "get postgres"),
		Entry("unless the model replaces it", "a: postgres\n", "a: R", "a: $USE", false, "a: $USE\n"),
		Entry("or the call is refused, for a new mark", "a: postgres\nend\n", "end", "b: R", false, refused),
	)

	It("is not copied to another file as a mark", func() {
		model := newConversation()
		Expect(model.turn("Bash", args{"command": "echo token=$TOKEN"})).To(says("token=[REDACTED]\n"))
		Expect(model.turn("Write", args{"file_path": "copy", "content": "token=[REDACTED]\n"})).To(fails("Secret"))
		Expect(filepath.Join(workspace.Dir, "copy")).NotTo(BeAnExistingFile())
	})
})
