package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// offline runs a command with a kubeconfig that does not exist.
func offline(args ...string) (code int, stdout, stderr string) {
	streams, _, out, errOut := genericiooptions.NewTestIOStreams()
	code = Run(context.Background(), append(args, "--kubeconfig", filepath.Join(GinkgoT().TempDir(), "none")), streams)
	return code, out.String(), errOut.String()
}

func file(content string) string {
	name := filepath.Join(GinkgoT().TempDir(), "file.yaml")
	Expect(os.WriteFile(name, []byte(content), 0o600)).To(Succeed())
	return name
}

func object(kind, name, spec string) string {
	return "---\napiVersion: belay.dev/v1alpha1\nkind: " + kind +
		"\nmetadata: {name: " + name + "}\nspec: {" + spec + "}\n"
}

func workflow(tasks string) string {
	return object("AgentWorkflow", "wf", "agents: [{name: a}], tasks: "+tasks)
}

var _ = Describe("validate", func() {
	sound := workflow("[{name: t, description: Go.}]")

	It("accepts the samples", func() {
		code, out, _ := offline("validate", "-f", "../../../config/samples")
		Expect(code).To(BeZero())
		Expect(out).To(ContainSubstring("agentworkflow/report is valid\n"))
	})

	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sound)
	DescribeTable(
		"accepts",
		func(content string) {
			code, out, errOut := offline("validate", "-f", file(content))
			Expect(errOut).To(BeEmpty())
			Expect(code).To(BeZero())
			Expect(out).To(HaveSuffix("is valid\n"))
		},
		Entry("Windows line ends after a byte order mark", "\ufeff"+strings.ReplaceAll(sound, "\n", "\r\n")),
		Entry("UTF-16", utf16),
		Entry(
			"other kinds and empty documents beside Belay's",
			"---\n# nothing\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"+sound,
		),
		Entry(
			"another project's AgentTask",
			"apiVersion: other.example/v1\nkind: AgentTask\nmetadata: {name: s}\n"+sound,
		),
		Entry("a generateName", strings.Replace(sound, "{name: wf}", "{generateName: wf-}", 1)),
		Entry(
			"numbers as inputs, and fields left empty",
			workflow("[{name: t, description: Go., blockedBy: null}], inputs: {count: 3}, budget: {cost: 2.5}"),
		),
		Entry(
			"a blocker that is not in the files",
			object("AgentTask", "a", "description: Go., agent: {}, blockedBy: [later]"),
		),
	)

	DescribeTable(
		"refuses, naming the file and the cause",
		func(content, fault string) {
			name := file(content)
			code, out, errOut := offline("validate", "-f", name)
			Expect(code).To(Equal(1))
			Expect(out).To(BeEmpty())
			Expect(errOut).To(And(ContainSubstring(name), ContainSubstring(fault)))
		},
		Entry(
			"an unknown field",
			workflow("[{name: t, description: Go., dependsOn: [x]}]"),
			`unknown field "spec.tasks[0].dependsOn"; the fields there are activeForm, agent, approvers,`,
		),
		Entry(
			"a comma in unquoted text",
			workflow("[{name: t, description: Gather, then sort}]"),
			"put quotes around text that has a comma",
		),
		Entry(
			"an unknown field of metadata",
			strings.Replace(sound, "name: wf", "name: wf, label: x", 1),
			`unknown field "metadata.label"`,
		),
		Entry("a missing field", workflow("[{description: Go.}]"), "spec.tasks[0].name: Required value"),
		Entry("no description for a model", workflow("[{name: t}]"), "a task lacks its description"),
		Entry(
			"no description for a lone model",
			object("AgentTask", "t", "agent: {}"),
			"spec.description: Required value",
		),
		Entry("no description for a model beside a command", object(
			"AgentWorkflow",
			"wf",
			"agents: [{name: a}, {name: b, command: [date]}], tasks: [{name: t, agent: a}]",
		), `task "t" has a blank description`),
		Entry("a wrong type", workflow("[{name: t, description: Go., retries: many}]"), "spec.tasks[0].retries"),
		Entry(
			"a broken CEL rule",
			workflow("[{name: t, description: Go., timeout: 5 min}]"),
			"must be a positive duration",
		),
		Entry(
			"a name used twice",
			workflow("[{name: t, description: Go.}, {name: t, description: Go.}]"),
			"Duplicate value",
		),
		Entry("a bad object name", strings.Replace(sound, "name: wf", "name: My_Flow", 1), "metadata.name"),
		Entry(
			"a misspelt blocker",
			workflow("[{name: t, description: Go., blockedBy: [u]}]"),
			`task "t" is blocked by "u"`,
		),
		Entry("a cycle of lone tasks", object("AgentTask", "a", "description: Go., agent: {}, blockedBy: [b]")+
			object("AgentTask", "b", "description: Go., agent: {}, blockedBy: [a]"), "a -> b -> a"),
		Entry("an object given twice", sound+sound, "of this kind and name already"),
		Entry("a misspelt kind", object("AgentWorkFlow", "wf", ""), "is not one of Belay's kinds"),
		Entry("a wrong version", strings.Replace(sound, "v1alpha1", "v1", 1), "must be belay.dev/v1alpha1"),
		Entry("a wrong group", strings.Replace(sound, "belay.dev", "belay.io", 1), "must be belay.dev/v1alpha1"),
		Entry(
			"a price with a currency",
			object("AgentModel", "m", "api: Anthropic, model: m, pricing: {input: $3, output: 15}"),
			"is not an amount",
		),
		Entry("broken YAML", "kind: [", "error parsing"),
	)

	It("does not call a file valid that has nothing of Belay's", func() {
		code, _, errOut := offline("validate", "-f", file("apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"))
		Expect(code).To(Equal(1))
		Expect(errOut).To(ContainSubstring("none of Belay's objects"))
	})
})

var _ = Describe("graph", func() {
	flow := workflow(
		`[{name: end, description: Go., outcomes: [ok, '"]<b>%%{x}\']},
  {name: node, description: Go., blockedBy: [end]}],
  transitions: [{from: end, event: '"]<b>%%{x}\', to: end}, {from: "*", event: failed, end: Failed}]`,
	)

	It("keeps names and events as text in Mermaid", func() {
		_, out, _ := offline("graph", "-f", file(flow))
		Expect(out).To(Equal(`flowchart LR
  n0["end"]
  n1["node"]
  n2["any task"]
  n3["end Failed"]
  n0 --> n1
  n0 -.->|"#34;#93;#60;b#62;#37;#37;#123;x#125;#92;"| n0
  n2 -.->|"failed"| n3
`))
	})

	It("keeps them as text in DOT", func() {
		_, out, _ := offline("graph", "-f", file(flow), "-o", "dot")
		Expect(
			out,
		).To(And(ContainSubstring(`n0 -> n0 [label="\"]<b>%%{x}\\", style=dashed]`), ContainSubstring("n0 -> n1\n")))
	})
})

var _ = DescribeTable("A wrong command line is refused with its cause", func(line, cause string) {
	code, _, errOut := offline(strings.Fields(line)...)
	Expect(code).To(Equal(1))
	Expect(errOut).To(ContainSubstring(cause))
},
	Entry(nil, "stauts wf", "Did you mean this?\n\tstatus"),
	Entry(nil, "status", "usage: kubectl belay status WORKFLOW"),
	Entry(nil, "status wf -o yaml", "use one of text, json"),
	Entry(nil, "rewind wf --to t --turn 0", "turns count from 1"),
	Entry(nil, "validate", "name a file with -f"),
	Entry(nil, "graph wf -f file", "either a workflow or"),
)
