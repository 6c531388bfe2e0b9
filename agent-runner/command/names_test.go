package command

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTable("A call's name, when a program starts again and an item of its input has another id",
	func(item string, differentNames int) {
		nameWith := func(id string) string {
			names := callNames{used: map[string]bool{}}
			return names.take("/v1/responses", fmt.Appendf(nil, `{"input": [{"id": %q, %s}]}`, id, item))
		}
		names := map[string]bool{nameWith("first"): true, nameWith("second"): true}
		Expect(names).To(HaveLen(differentNames))
	},
	Entry("stays for a message", `"role": "user", "content": "Go."`, 1),
	Entry("stays for a tool's result", `"type": "custom_tool_call_output", "call_id": "a", "output": "4"`, 1),
	Entry("stays for Codex's list of tools", `"type": "additional_tools", "role": "developer", "tools": []`, 1),
	Entry("changes for a reference to a stored item", `"type": "item_reference"`, 2),
)
