package command

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/process"
)

var _ = DescribeTable("The trace uploads of the OpenAI Agents SDK", func(agentEnv []string, want string) {
	env := new(proxy).env(func(name string) string { return process.Getenv(agentEnv, name) })
	Expect(env).To(ContainElement(want))
},
	Entry("are turned off", nil, "OPENAI_AGENTS_DISABLE_TRACING=true"),
	Entry("stay on where the agent's env asks for them",
		[]string{"OPENAI_AGENTS_DISABLE_TRACING=false"}, "OPENAI_AGENTS_DISABLE_TRACING=false"),
)
