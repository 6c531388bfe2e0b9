package tools_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/tools"
)

func TestTools(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	RunSpecs(t, "Tools")
}

const secret = "s3cret-0123456789"

var workspace tools.Workspace

var _ = BeforeEach(func() {
	dir := filepath.Join(GinkgoT().TempDir(), "w")
	Expect(os.Mkdir(dir, 0o700)).To(Succeed())
	workspace = tools.Workspace{Dir: dir, Secrets: redact.New([]string{secret}, nil),
		Processes: process.NewGroup(dir, []string{"PATH=/usr/bin:/bin", "TOKEN=" + secret})}
	DeferCleanup(workspace.Processes.Close)
})

type args = map[string]any

// call holds every result to the contract of tools.Result, and shows the workspace as /w.
func call(name string, in args) tools.Result {
	GinkgoHelper()
	input, err := json.Marshal(in)
	Expect(err).NotTo(HaveOccurred())
	result := workspace.Tools([]string{name})[0].Run(context.Background(), input)
	Expect(utf8.ValidString(result.Text)).To(BeTrue())
	Expect(len(result.Text)).To(And(BeNumerically(">", 0), BeNumerically("<", 40<<10)))
	Expect(result.Text).NotTo(Or(ContainSubstring("\x00"), ContainSubstring(secret[:6]), ContainSubstring(secret[6:])))
	result.Text = strings.ReplaceAll(result.Text, workspace.Dir, "/w")
	return result
}

func sh(command string) string {
	GinkgoHelper()
	result := call("Bash", args{"command": command})
	Expect(result.IsError).To(BeFalse(), result.Text)
	return result.Text
}

func says(text string) types.GomegaMatcher { return Equal(tools.Result{Text: text}) }

func fails(text string) types.GomegaMatcher {
	return And(HaveField("IsError", true), HaveField("Text", ContainSubstring(text)))
}

var _ = Describe("a tool", func() {
	It("names what is wrong with its input", func() {
		Expect(call("Write", args{"file_path": "a"})).To(fails("content"))
		Expect(call("Bash", args{"command": "true", "timeout": "soon"})).To(fails("timeout"))
	})

	It("takes a label and null arguments", func() {
		Expect(call("Bash", args{"command": "true", "description": "x", "timeout": nil})).To(says("(no output)"))
	})

	It("turns a panic into an error", func() {
		run := tools.Guard(nil, nil, func(context.Context, json.RawMessage) (string, error) { panic("oops") })
		Expect(run(context.Background(), nil)).To(fails("oops"))
	})
})

var _ = Describe("Bash", func() {
	It("returns both streams in order, and a failure's exit code", func() {
		Expect(call("Bash", args{"command": "pwd; echo b >&2; echo $TOKEN; exit 4"})).To(
			Equal(tools.Result{Text: "/w\nb\n[REDACTED]\nexit code 4", IsError: true}))
	})

	It("keeps the start and the end of long output, and cuts no secret in half", func() {
		Expect(sh(`echo first; yes $TOKEN | head -c 1800000; echo last`)).To(MatchRegexp(`(?s)^first\n.*\[\d+ bytes left out\].*last\n$`))
	})

	It("makes text of binary output", func() {
		Expect(sh(`printf 'a\0b\xffc'`)).To(Equal("a?b?c"))
	})

	It("ends endless output at the timeout", func() {
		Expect(call("Bash", args{"command": "yes", "timeout": 100})).To(fails("killed after 100ms"))
	})

	It("uses sh where there is no bash", func() {
		GinkgoT().Setenv("PATH", "")
		Expect(sh(`echo $0`)).To(Equal("/bin/sh\n"))
	})
})

var _ = Describe("the file tools", func() {
	DescribeTable("stay in the workspace", func(path string) {
		sh(`echo private >../outside; ln -s ../outside link; ln -s .. up`)
		for tool, in := range map[string]args{
			"Read": {"file_path": path}, "Write": {"file_path": path, "content": "x"},
			"Edit": {"file_path": path, "old_string": "private", "new_string": "x"},
			"Glob": {"pattern": "*", "path": path}, "Grep": {"pattern": "private", "path": path},
		} {
			Expect(call(tool, in)).To(fails("outside the workspace"), tool)
		}
		Expect(call("Grep", args{"pattern": "private"}).Text).To(HavePrefix("No file was searched."))
		Expect(sh(`cat ../outside`)).To(Equal("private\n"))
	}, Entry(nil, "../outside"), Entry(nil, "link"), Entry(nil, "up/outside"), Entry(nil, "up/new/file"))

	It("do not wait on a FIFO", func() {
		sh(`mkfifo pipe`)
		Expect(call("Read", args{"file_path": "pipe"})).To(fails("not a regular file"))
		Expect(call("Write", args{"file_path": "pipe", "content": ""})).To(fails("not a regular file"))
		Expect(call("Grep", args{"pattern": "."}).Text).To(ContainSubstring("1 link(s) or special file(s)"))
	})

	It("read by pages, and say how to go on", func() {
		sh(`seq 100000 >long; printf 'a\r\nb' >dos; : >empty; printf '\0' >binary`)
		Expect(call("Read", args{"file_path": "long", "offset": 7, "limit": 1})).To(says("     7\t7\n[The file goes on. Read the rest with offset 8.]\n"))
		Expect(call("Read", args{"file_path": "long", "limit": 1 << 40}).Text).To(ContainSubstring("The file goes on"))
		Expect(call("Read", args{"file_path": workspace.Dir + "/dos"})).To(says("     1\ta\n     2\tb\n[The last line has no line ending.]\n"))
		Expect(call("Read", args{"file_path": "dos", "offset": 9})).To(fails("only 2 lines"))
		Expect(call("Read", args{"file_path": "empty"})).To(says("(the file is empty)"))
		Expect(call("Read", args{"file_path": "binary"})).To(fails("not a text file"))
		Expect(call("Read", args{"file_path": "none"})).To(fails("cannot read /w/none: no such file"))
	})

	It("cut a long line, and not through a secret", func() {
		sh(`{ printf '%07992d' 0; echo -n $TOKEN; head -c 9000000 /dev/zero | tr '\0' x; echo; echo next; } >wide`)
		Expect(call("Read", args{"file_path": "wide"}).Text).To(ContainSubstring("[line cut]\n     2\tnext\n"))
		Expect(call("Edit", args{"file_path": "wide", "old_string": "next", "new_string": ""})).To(fails("larger than 8 MiB"))
	})

	It("write through links, keep the mode and leave nothing else", func() {
		Expect(call("Write", args{"file_path": "a/b/run", "content": "1"})).To(says("Wrote 1 bytes to /w/a/b/run."))
		sh(`chmod 750 a/b/run; ln -s $PWD/a/b/run link`)
		Expect(call("Write", args{"file_path": "link", "content": "2"}).IsError).To(BeFalse())
		Expect(sh(`stat -c %a a/b/run; ls -A a/b; cat a/b/run`)).To(Equal("750\nrun\n2"))
	})

	DescribeTable("edit", func(before, from, to string, all bool, want string) {
		path := filepath.Join(workspace.Dir, "f")
		Expect(os.WriteFile(path, []byte(before), 0o600)).To(Succeed())
		result := call("Edit", args{"file_path": "f", "old_string": from, "new_string": to, "replace_all": all})
		if cause, refused := strings.CutPrefix(want, "error: "); refused {
			Expect(result).To(fails(cause))
			want = before
		}
		Expect(os.ReadFile(path)).To(BeEquivalentTo(want))
	},
		Entry("one place", "a b", "b", "$1", false, "a $1"),
		Entry("all places", "a a", "a", "b", true, "b b"),
		Entry("lines that end in CRLF", "a\r\nb\r\n", "a\nb", "c\nd", false, "c\r\nd\r\n"),
		Entry("one line into two, with CRLF", "a\r\n", "a", "b\nc", false, "b\r\nc\r\n"),
		Entry("mixed endings", "a\nb\r\nc\r\n", "a\nb", "x\ny", false, "x\ny\r\nc\r\n"),
		Entry("across mixed endings", "a\nb\r\nc\n", "a\nb\nc", "a\nx\nc", false, "a\nx\r\nc\n"),
		Entry("an ending that is spelled out", "a\r\nb\r\n", "\r\n", "\n", true, "a\nb\n"),
		Entry("all places that do not overlap", "aaaaa", "aa", "b", true, "bba"),
		Entry("no place that differs from another only in its ending", "a\nb\na\r\nb\n", "a\nb", "c", false, "error: occurs 2 times"),
		Entry("no place that overlaps another", "}\n}\n}\n", "}\n}\n", "x", false, "error: occurs 2 times"),
		Entry("no part of a character", "é", "⟦0xA9⟧", "x", false, "error: is not in it"),
		Entry("a byte that is not UTF-8", "caf\xe9!", "⟦0xE9⟧", "?", false, "caf?!"),
		Entry("no UTF-16 that is damaged", "\xff\xfea\x00\x00\xd8", "a", "b", false, "error: would be lost"),
		Entry("no ambiguous place", "a a", "a", "b", false, "error: occurs 2 times"),
		Entry("no ambiguous place, whose lines it names", "a\nb\na\n", "a", "b", false, "error: in lines 1, 3;"),
		Entry("no text with other indentation, whose line it names", "a\n\tb\n\tc\n", "  b\n  c", "d", false, "error: from line 2 on"),
		Entry("no missing text", "a", "b", "c", false, "error: is not in it"),
		Entry("no empty text", "a", "", "c", true, "error: is empty"),
	)

	Context("in a tree", func() {
		BeforeEach(func() {
			sh(`mkdir -p src/x .git node_modules; printf 'one\nTwo\nthree\n' | tee a.go src/b.go src/x/c.txt .git/d.go node_modules/e.go`)
		})

		DescribeTable("search", func(tool string, in args, want types.GomegaMatcher) { Expect(call(tool, in)).To(want) },
			Entry(nil, "Glob", args{"pattern": "*.go"}, says("/w/a.go\n")),
			Entry(nil, "Glob", args{"pattern": "**/*.{go,txt}"}, says("/w/a.go\n/w/src/b.go\n/w/src/x/c.txt\n")),
			Entry(nil, "Glob", args{"pattern": "*/*", "path": "src"}, says("/w/src/x/c.txt\n")),
			Entry(nil, "Glob", args{"pattern": "node_modules/*"}, says("/w/node_modules/e.go\n")),
			Entry(nil, "Glob", args{"pattern": "[a"}, fails("not a valid glob")),
			Entry(nil, "Glob", args{"pattern": strings.Repeat("{,}", 99)}, fails("simpler")),
			Entry(nil, "Grep", args{"pattern": "two", "-i": true, "glob": "*.go"}, says("/w/a.go:2:Two\n/w/src/b.go:2:Two\n")),
			Entry(nil, "Grep", args{"pattern": "Two", "path": "a.go", "-C": 1}, says("/w/a.go-1-one\n/w/a.go:2:Two\n/w/a.go-3-three\n")),
			Entry(nil, "Grep", args{"pattern": "e", "path": "src/x", "output_mode": "count"}, says("/w/src/x/c.txt:2\n")),
			Entry(nil, "Grep", args{"pattern": "e", "output_mode": "files_with_matches", "head_limit": 1},
				says("/w/a.go\n[There is more. Narrow the search, or go on with offset 1.]\n")),
			Entry(nil, "Grep", args{"pattern": "("}, fails("missing closing")),
		)
	})
})
