package harness

import (
	"context"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/deliveries"
)

// HooksURL returns the URL of a template's webhooks, to which a webhook's name is added. On the real cluster it is
// that of the Service.
func (s *Space) HooksURL(template string) string {
	GinkgoHelper()
	address := s.hooksAddress
	if address == "" {
		service := Get(&Space{Cluster: s.Cluster, Name: "belay-system"}, "belay-hooks", &corev1.Service{})
		Expect(service.Spec.ClusterIP).NotTo(BeEmpty())
		address = service.Spec.ClusterIP
	}
	return "http://" + address + "/hooks/" + s.Name + "/" + template
}

// Deliver returns the first answer of a manager that knows the webhook.
func (s *Space) Deliver(ctx context.Context, template, webhook string, d deliveries.Delivery) (answer deliveries.Answer) {
	GinkgoHelper()
	url := s.HooksURL(template) + "/" + webhook
	Eventually(func() (status int, err error) {
		answer, err = d.Send(ctx, deliveries.Direct, url)
		return answer.Status, err
	}).ShouldNot(Equal(http.StatusNotFound))
	return answer
}

// AwaitOneRunEach waits until a Campaign's deliveries have exactly the runs that their answers named.
func (s *Space) AwaitOneRunEach(runs map[string]string) {
	GinkgoHelper()
	Eventually(func() map[string]string {
		numbers := map[string]string{}
		for _, run := range List(s, &v1alpha1.AgentWorkflowList{}, client.HasLabels{v1alpha1.LabelTemplate}).Items {
			numbers[run.Name] = string(run.Spec.Inputs["number"])
		}
		return numbers
	}).Should(Equal(runs))
}
