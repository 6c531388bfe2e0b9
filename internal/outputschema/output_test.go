package outputschema_test

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/outputschema"
)

func TestSchema(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Schema")
}

var _ = Describe("An output's schema", func() {
	DescribeTable("is refused", func(text, why string) {
		Expect(outputschema.ForOutput(json.RawMessage(text))).Error().To(MatchError(ContainSubstring(why)))
	},
		Entry("in the wrong shape", `{"required": "n"}`, "required"),
		Entry("in an unknown draft", `{"$schema": "http://json-schema.org/draft-03/schema#"}`, "draft-03"),
		Entry("with a pattern that is not RE2", `{"pattern": "(?=a)"}`, "pattern"),
		Entry("with a reference to elsewhere", `{"$ref": "https://schemas.invalid/a.json"}`, "not a pointer"),
		Entry("with an anchor", `{"$anchor": "a", "$ref": "#a"}`, "not a pointer"),
		Entry("with a dynamic reference", `{"$dynamicAnchor": "a", "$dynamicRef": "#a"}`, "$dynamicRef"),
		Entry("with an inner base", `{"properties": {"a": {"$id": "https://schemas.invalid/a", "$ref": "#"}}}`, "$id"),
		Entry("with a cycle", `{"allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"not": {"$ref": "#"}}}}`, "back to itself"),
		Entry("with a cycle through a list", `{"anyOf": [{"$ref": "#/anyOf/0"}]}`, "back to itself"),
		Entry("with a cycle through a dependency", `{"dependentSchemas": {"a": {"$ref": "#"}}}`, "back to itself"),
		Entry("with a cycle in other letters", `{"ALLOF": [{"$REF": "#"}]}`, "back to itself"))

	It("may refer to itself for its parts, also from within a tool's", func() {
		output, err := outputschema.ForOutput(json.RawMessage(`{"$id": "https://schemas.invalid/tree", "$defs": {"tags": {"type": "array"}},
			"required": ["tags"], "properties": {"next": {"$ref": "#"}, "tags": {"$ref": "#/$defs/tags"}, "more": {"$ref": "#/properties/tags"}}}`))
		Expect(err).NotTo(HaveOccurred())
		Expect(output.Check(`{"tags": [], "next": {"tags": [1]}}`)).To(Succeed())
		Expect(output.Check(`{"tags": [], "next": {}}`)).To(MatchError(ContainSubstring("tags")))
		Expect(output.Within(json.RawMessage(`{"type": "object", "properties": {"output": {"type": "string"}}}`), "output")).To(MatchJSON(`{
			"type": "object", "$defs": {"tags": {"type": "array", "items": {}}},
			"properties": {"output": {"required": ["tags"], "properties": {"next": {"$ref": "#/properties/output"},
				"tags": {"$ref": "#/$defs/tags"}, "more": {"$ref": "#/properties/output/properties/tags"}}}}}`))
	})
})
