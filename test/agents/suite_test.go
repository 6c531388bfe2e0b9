// Package agents runs third-party programs from npm and PyPI on the real local cluster, whose network
// has no route out. Its image is made by ./prepare.
package agents

import (
	"os"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

const image = "localhost/belay-agents:dev"

var cluster *harness.Cluster

func TestAgents(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Third-party agents")
}

var _ = BeforeSuite(func() { cluster = harness.Real() })

func read(path string) string {
	content, err := os.ReadFile(path)
	Expect(err).NotTo(HaveOccurred())
	return string(content)
}

// modelNames are those of real models. Programs choose their tools and the form of their requests by
// the name, so one that they do not know would test a form that no user gets.
var modelNames = map[scripted.API]string{
	scripted.Anthropic:       "claude-sonnet-5-5",
	scripted.OpenAIResponses: "gpt-6.1-sol",
	scripted.OpenAIChat:      "gpt-4.1",
}

// setModel applies an AgentModel that leads to the scripted server under a real model's name.
func setModel(s *harness.Space, name string, api scripted.API) {
	GinkgoHelper()
	s.SetModel(name, s.Model, api, "")
	s.Patch(harness.Get(s, name, &v1alpha1.AgentModel{}), "spec: {model: "+modelNames[api]+"}")
}

// killAt deletes the task's Pod once a model call waits at the gate, and opens that when the task has resumed.
func killAt(s *harness.Space, task string, gate *scripted.Gate) {
	GinkgoHelper()
	Eventually(gate.Reached).Should(Equal(1))
	s.DeletePod(s.Owner(task))
	Eventually(s.Reasons(task)).Should(ContainElement("Resumed"))
	gate.Open()
}
