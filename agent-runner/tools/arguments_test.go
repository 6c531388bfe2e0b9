package tools_test

import (
	"encoding/json"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"
)

var _ = Describe("A tool's arguments", func() {
	It("are read as the model meant them", func() {
		Expect(call("Write", args{"filePath": "f", "content": "a\nb\n"}).IsError).To(BeFalse())
		Expect(call("Read", args{"file_path": "f", "offset": "2"})).To(says("     2\tb\n"))
		Expect(call("Bash", args{"command": "echo a", "timeout": "5000", "run_in_background": "false"})).To(says("a\n"))
	})

	It("go by the exact name where a call has several spellings", func() {
		Expect(call("Bash", args{"command": "echo exact", "command_": "echo loose"})).To(says("exact\n"))
	})

	It("keep the spelling of a number that is given for a text", func() {
		call("Write", args{"file_path": "f", "content": json.Number("1.10")})
		Expect(sh("cat f")).To(Equal("1.10"))
	})

	It("may be empty where that means something, and not missing", func() {
		Expect(call("Write", args{"file_path": "f", "content": ""}).IsError).To(BeFalse())
		Expect(call("Write", args{"file_path": "f", "content": nil})).To(fails("content is required"))
		Expect(call("Write", args{"file_path": " ", "content": ""})).To(fails("file_path is required"))
	})

	It("are described in their order", func() {
		schema := workspace.Tools([]string{"Write"})[0].Schema
		Expect(gjson.GetBytes(schema, "properties.@keys").Raw).To(Equal(`["file_path","content"]`))
	})
})
