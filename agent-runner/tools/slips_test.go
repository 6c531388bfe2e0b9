package tools_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("A model's slip", func() {
	It("of filling in arguments that it does not mean is passed over", func() {
		Expect(call("Bash", args{"command": "echo a", "timeout": "", "run_in_background": "None"})).To(says("a\n"))
		Expect(call("Bash", args{"command": "echo a", "timeout": "soon"})).To(fails("integer"))
	})

	It("damages no file that is not text", func() {
		sh(`printf 'h\0i\0' >f; cp f copy`)
		Expect(call("Edit", args{"file_path": "f", "old_string": "h", "new_string": "oh"})).To(fails("not a text file"))
		sh("cmp f copy")
	})

	It("makes no folder named ~, and no file in place of a folder", func() {
		Expect(call("Write", args{"file_path": "~/.npmrc", "content": "a"})).To(fails("only a shell expands"))
		Expect(call("Write", args{"file_path": "src/", "content": ""})).To(fails("names a folder"))
		Expect(sh("ls -A")).To(Equal("(no output)"))
	})

	It("of writing back what Read showed is pointed out", func() {
		sh("seq 3000 >long")
		Expect(call("Write", args{"file_path": "long", "content": strings.Repeat("a\n", 2000)}).Text).
			To(ContainSubstring("It had 3000 lines, more than one Read shows, and now has 2000."))
		Expect(call("Write", args{"file_path": "f", "content": "     1\ta\n"}).Text).To(ContainSubstring("line number"))
	})

	DescribeTable("in a pattern is named, with a way that finds the file", func(tool, wrong, hint, right string) {
		sh(`mkdir -p 'app/[id]'; printf 'one caf\351\ntwo\n' >'app/[id]/page.ts'`)
		Expect(call(tool, args{"pattern": wrong}).Text).To(ContainSubstring(hint))
		Expect(call(tool, args{"pattern": right}).Text).To(HavePrefix("/w/app/[id]/page.ts"))
	},
		Entry(nil, "Glob", "*.ts", "**/", "**/*.ts"),
		Entry(nil, "Glob", "app/[id]/*", `\[`, `app/\[id\]/*`),
		Entry(nil, "Glob", "app/*/", "Folders", "app/*/*"),
		Entry(nil, "Grep", `one\|two`, "a|b", "one|two"),
		Entry(nil, "Grep", `\<one\>`, `\b`, `\bone\b`),
		Entry(nil, "Grep", `one[\s\S]*two`, "Each line", "one"),
		Entry(nil, "Grep", "caf⟦0xE9⟧", "a dot", "caf."),
	)
})
