package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// taskWith returns a lone task whose spec has more fields, from line 6 on.
func taskWith(fields string) string {
	return "apiVersion: belay.dev/v1alpha1\nkind: AgentTask\nmetadata: {name: t}\nspec:\n  description: Go.\n" +
		strings.ReplaceAll("  "+fields, "\n", "\n  ") + "\n"
}

func withInput(value string) string { return taskWith("agent: {}\ninputs:\n  v: " + value) }

func refusal(args ...string) string {
	GinkgoHelper()
	code, out, errOut := offline(append([]string{"validate"}, args...)...)
	Expect(code).To(Equal(1), out)
	return errOut
}

var _ = Describe("Text that YAML would change", func() {
	DescribeTable("is refused with its line", func(value, read string) {
		fault := "YAML reads " + value + " as the " + read + "; quote it"
		Expect(refusal("-f", file(withInput(value)))).To(ContainSubstring("line 8: spec.inputs.v: " + fault))
		Expect(refusal("-f", file(withInput("[{a: "+value+"}]")))).To(ContainSubstring("spec.inputs.v[0].a: " + fault))
		Expect(refusal("-f", file(withInput("{"+value+": a}")))).To(ContainSubstring("the key " + value))
		env := taskWith("agent: {env: [{name: V, value: " + value + "}]}")
		Expect(refusal("-f", file(env))).To(ContainSubstring("spec.agent.env[0].value: " + fault))
		revision := taskWith("agent: {}\nworkspace: {git: {url: u, revision: " + value + "}}")
		Expect(refusal("-f", file(revision))).To(ContainSubstring("revision: " + fault))
	},
		Entry(nil, "3.10", "number 3.1"),
		Entry(nil, "3.0", "number 3"),
		Entry(nil, ".5", "number 0.5"),
		Entry(nil, "012345670123", "number 1402433619"),
		Entry(nil, "08540", "number 8540"),
		Entry(nil, "+4930123", "number 4930123"),
		Entry(nil, "1e3", "number 1000"),
		Entry(nil, "0x10", "number 16"),
		Entry(nil, "1_000", "number 1000"),
		Entry(nil, "123456789012345678912", "number 123456789012345680000"),
		Entry(nil, "NO", "boolean false"),
		Entry(nil, "on", "boolean true"),
		Entry(nil, "y", "boolean true"),
		Entry(nil, "True", "boolean true"),
	)

	DescribeTable(
		"is refused",
		func(content, fault string) {
			Expect(refusal("-f", file(content))).To(ContainSubstring(fault))
		},
		Entry("as an input that is null", withInput("null"), "as no value"),
		Entry("as an input left empty", withInput(""), "as no value"),
		Entry("as a variable that is ~", taskWith("agent: {env: [{name: V, value: ~}]}"), "as no value"),
		Entry("as a ~ within a list", withInput("[~]"), "reads ~ as no value"),
		Entry("after a comma in an input", taskWith("agent: {}\ninputs: {topic: Ropes, knots}"), "has a comma"),
		Entry("after a comma in a field", taskWith("agent: {instructions: Hello, world}"), "has a comma"),
		Entry("after a comma in a schema", taskWith("agent: {}\noutputSchema: {title: Name, sorted}"), "has a comma"),
		Entry("in a schema's enum", taskWith("agent: {}\noutputSchema: {enum: [yes, no]}"), "reads yes as the boolean"),
		Entry("in an octal count", taskWith("agent: {}\nretries: 010"), "reads 010 as the number 8"),
		Entry("in an octal amount", taskWith("agent: {}\nbudget: {cost: 010}"), "reads 010 as the number 8"),
		Entry("after a #", taskWith("agent: {}\nsubject: Fix issue #12"), `takes "#12" for a comment`),
		Entry("as an anchor", withInput("&co is good"), "takes &co for an anchor"),
		Entry("as a tag", withInput("!important thing"), "takes !important for a tag"),
		Entry("as a tag with no name", withInput("{é: a, b: ! draft}"), "spec.inputs.v.b: YAML takes ! for a tag"),
		Entry("under a key given twice", taskWith("agent: {}\ndescription: Stop."), `"description" is there twice`),
		Entry("behind an alias", taskWith("agent: {}\nbudget: {cost: &c 1.50}\ninputs: {v: *c}"), "reads 1.50"),
		Entry(
			"under a merge that comes last",
			taskWith("agent: {}\ninputs: {a: mine, <<: {a: theirs}}"),
			`put "<<" first`,
		),
		Entry("in a List", "{apiVersion: v1, kind: List, items: ["+
			strings.Replace(jsonTask, `"V"`, "1.20", 1)+"]}", "reads 1.20"),
		Entry("in JSON", strings.Replace(jsonTask, `"V"`, "1.20", 1), "reads 1.20"),
		Entry("in Windows-1252", withInput("caf\xe9"), "is not UTF-8"),
	)

	DescribeTable(
		"is not seen in",
		func(content string) {
			code, _, errOut := offline("validate", "-f", file(content))
			Expect(errOut).To(BeEmpty())
			Expect(code).To(BeZero())
		},
		Entry("quoted text", withInput(`["3.10", 'NO', !!str 010]`)),
		Entry(
			"values that read as they are written",
			withInput("[8080, -1, true, null, 2024-01-02, 12:30, 1.2.3, 1d]"),
		),
		Entry("numbers that are meant as numbers", taskWith(
			"agent: {resources: {limits: {cpu: 0.50}}}\nbudget: {cost: 5.00, tokens: 2_000_000}\nsuspend: yes")),
		Entry("a schema", taskWith("agent: {}\noutputSchema: {minimum: 0.10, default: null, uniqueItems: True}")),
		Entry("exclamation marks", withInput(`["! a", Stop! Now!]`)),
		Entry("a comment", taskWith("agent: {} #none\nsubject: Fix it # soon")),
		Entry("a variable left empty", taskWith("agent:\n  env:\n  - name: V\n    value:")),
		Entry("a stream of JSON", jsonTask+strings.Replace(jsonTask, `"t"`, `"u"`, 1)),
	)

	It("warns of a fraction that only the plugin can keep", func() {
		code, _, errOut := offline("validate", "-f", file(withInput("0.5")))
		Expect(code).To(BeZero())
		Expect(errOut).To(MatchRegexp(`warning: .*"kubectl apply" would be refused: spec.inputs.v .*quote it`))
	})

	It("is refused in a kustomization, a pattern and a URL", func() {
		folder := filepath.Dir(file(withInput("012")))
		Expect(refusal("-f", filepath.Join(folder, "*.yaml"))).To(ContainSubstring("reads 012"))
		kustomization := filepath.Join(folder, "kustomization.yaml")
		Expect(os.WriteFile(kustomization, []byte("resources: [file.yaml]\n"), 0o600)).To(Succeed())
		Expect(refusal("-k", folder)).To(ContainSubstring("reads 012"))
		server := httptest.NewServer(http.FileServer(http.Dir(folder)))
		DeferCleanup(server.Close)
		Expect(refusal("-f", server.URL+"/file.yaml")).To(ContainSubstring("reads 012"))
	})
})

const jsonTask = `{"apiVersion": "belay.dev/v1alpha1", "kind": "AgentTask", "metadata": {"name": "t"},
 "spec": {"description": "Go.", "agent": {}, "inputs": {"v": "V"}}}`
