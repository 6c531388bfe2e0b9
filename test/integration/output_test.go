package integration

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/cli"
)

var _ = Describe("kubectl belay output", func() {
	It("prints what a failure left, and exits with 0 only for a result", func(ctx context.Context) {
		s := local.Space(done)
		s.ApplyWorkflow(`
agents:
- {name: builder, command: [echo, built]}
- {name: tester, command: [sh, -c, "echo FAIL Test$((6*7)); exit 1"]}
tasks:
- {name: build, agent: builder}
- {name: test, agent: tester, blockedBy: [build]}`)
		s.AwaitWorkflow("wf", v1alpha1.Failed)
		s.ReaderToken()
		flags := []string{"output", "--namespace", s.Name, "--kubeconfig", pluginConfig()}
		output := func(args ...string) (code int, stdout, stderr string) {
			streams, _, out, errOut := genericiooptions.NewTestIOStreams()
			code = cli.Run(ctx, append(flags, args...), streams)
			return code, out.String(), errOut.String()
		}

		for _, args := range [][]string{{"wf"}, {"wf", "--raw"}, {"wf", "-o", "json"}, {"wf/test"}} {
			code, stdout, stderr := output(args...)
			Expect(code).To(Equal(1), "%q", args)
			Expect(stdout).To(ContainSubstring("FAIL Test42"))
			Expect(stderr).To(MatchRegexp(`^error: \S+ did not succeed: it is Failed`))
		}
		code, stdout, stderr := output("wf/build")
		Expect(code).To(BeZero(), stderr)
		Expect(stdout).To(Equal("built\n"))
	})
})
