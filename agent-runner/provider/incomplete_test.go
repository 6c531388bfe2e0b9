package provider_test

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/internal/protocol"
)

var _ = It("A reply that the gateway calls incomplete is not used, however whole it looks", func() {
	const stream = `data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}` + "\n\n"
	gateway := &canned{status: http.StatusOK, body: stream}
	Expect(gateway.call(provider.OpenAIChat)).To(HaveField("Text", "Hi"))

	gateway.trailer = http.Header{protocol.TrailerIncomplete: {"true"}}
	Expect(gateway.call(provider.OpenAIChat)).Error().To(BeAssignableToTypeOf(&provider.Error{}))
})
