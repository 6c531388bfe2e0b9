package protocol_test

import (
	"go/ast"
	"go/parser"
	"go/token"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// constantsIn returns the values of the constants in a file of reasons, by their names.
func constantsIn(path string) map[string]string {
	GinkgoHelper()
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
	Expect(err).NotTo(HaveOccurred())
	constants := map[string]string{}
	for node := range ast.Preorder(file) {
		if constant, ok := node.(*ast.ValueSpec); ok {
			constants[constant.Names[0].Name] = constant.Values[0].(*ast.BasicLit).Value
		}
	}
	return constants
}

var _ = It("The runner's reasons and the API's agree", func() {
	want := constantsIn("../../api/v1alpha1/runnerreasons.go")
	notFromRunners := []string{
		"ReasonUsable", "ReasonModelMissing", "ReasonSecretMissing", "ReasonProviderRefused",
	}
	for _, name := range notFromRunners {
		delete(want, name)
	}
	ofManager := constantsIn("../../api/v1alpha1/reasons.go")
	for _, name := range []string{"ReasonInvalidOutcome", "ReasonModelUnavailable", "ReasonLeaseExpired", "ReasonMergeConflict"} {
		want[name] = ofManager[name]
	}
	Expect(constantsIn("reasons.go")).To(Equal(want))
})
