package integration

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("A runner that falls silent", func() {
	It("loses its lease, and its task goes on elsewhere with no call repeated", func() {
		hasty := &hastyClock{}
		local.Restart(func() { local.Configure = func(o *manager.Options) { o.Clock = hasty } })
		gate := scripted.NewGate()
		s := local.Space(scripted.Turns(scripted.Say("Done.").Behind(gate)))
		var silenced atomic.Value
		local.Kubelet.SetHook(s.Name, func(pod *corev1.Pod, gateway *protocol.Client, _ func()) bool {
			token := gateway.Token
			gateway.Token = func() (string, error) {
				if silenced.Load() == pod.Name {
					return "", errors.New("the Pod is cut off")
				}
				return token()
			}
			return true
		})
		s.ApplyWorkflow("agents: [{name: a}]\ntasks: [{name: a, description: Work.}]")
		Eventually(gate.Reached).Should(Equal(1))
		first := s.Owner("wf-a")
		silenced.Store(first)

		// The manager counts silence only while it looks, so time passes in small steps with a pass after each.
		Eventually(func() string {
			hasty.skip(protocol.Heartbeat)
			s.Patch(s.Workflow("wf"), fmt.Sprintf("metadata: {annotations: {looked: %q}}", hasty.Now().Format(time.RFC3339Nano)))
			return s.Task("wf-a").Status.Owner
		}).WithPolling(100 * time.Millisecond).ShouldNot(Equal(first))
		gate.Open()

		s.AwaitWorkflow("wf", v1alpha1.Completed)
		resumed := And(HaveField("Reason", "Resumed"), HaveField("Message", ContainSubstring(v1alpha1.ReasonLeaseExpired)))
		Eventually(s.Events).Should(ContainElement(resumed))
		Expect(s.Model.Count()).To(Equal(1))
	})
})
