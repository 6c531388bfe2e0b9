package bench

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

// largeCall is a command agent that makes one model call of 1.2 MB.
const largeCall = `
{ printf '{"stream":true,"max_tokens":100,"messages":[{"role":"user","content":"%s ' "$BELAY_RUN_ID"
  head -c 1200000 /dev/zero | tr '\0' x; printf '"}]}'; } |
curl -fsS "$ANTHROPIC_BASE_URL/v1/messages" -H "x-api-key: $ANTHROPIC_API_KEY" -H Expect: --data-binary @- |
grep -c message_stop`

var _ = It("memory: large calls", func(ctx context.Context) {
	const calls = 1000
	gate := scripted.NewGate()
	reply := scripted.Reply{Text: "Done.", After: 2, Gate: gate}
	s := cluster.Space(scripted.Always(reply), scripted.Options{ForgetContent: true})
	restarts := func() int32 { return cluster.Managers()[0].Status.ContainerStatuses[0].RestartCount }
	restartsBefore := restarts()

	spec := workflow(independent(calls))
	spec.Parallelism = calls
	spec.Workspace.Checkpoints = new(false)
	spec.Agents[0].Agent = v1alpha1.Agent{Command: []string{"sh", "-c", largeCall}, TasksPerPod: 50}
	wait := launch(ctx, s, 1, spec)
	peak := 0.0
	sample := func() { peak = max(peak, managerMemory(ctx)) }
	Eventually(func() int {
		sample()
		return gate.Reached()
	}).WithPolling(time.Second).Should(BeNumerically(">=", calls))
	gate.Open()
	wait()
	sample()

	Expect(restarts()).To(Equal(restartsBefore))
	Expect(s.Model.Count()).To(Equal(calls))
	report("Manager memory with 1,000 calls of 1.2 MB in flight", "%.0f MiB at most (one run)", peak)
})
