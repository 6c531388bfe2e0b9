// Package integration tests the manager and the runners together against a real API server.
package integration

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var local *harness.Local

func TestIntegration(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Integration")
}

var _ = BeforeSuite(func() { local = harness.StartLocal() })

var done = scripted.Turns(scripted.Say("Done."))

// lone returns a lone task whose spec has the given fields, in YAML's flow style.
func lone(name, spec string) string {
	return "{kind: AgentTask, metadata: {name: " + name + "}, spec: {" + spec + "}}\n---\n"
}

const chain = `
agents: [{name: a}]
tasks: [{name: first, description: First.}, {name: last, description: Last., blockedBy: [first]}]
`
