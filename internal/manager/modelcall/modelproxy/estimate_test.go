package modelproxy

import (
	"encoding/base64"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/pictures"
)

var _ = DescribeTable("The estimate of a request counts", func(form string, content []byte, tokens int) {
	body := fmt.Appendf(nil, form, base64.StdEncoding.EncodeToString(content))
	Expect(estimateInput(body)).To(BeNumerically("~", tokens, 20))
},
	Entry("an image by its pixels", `{"source":{"data": "%s"}}`, pictures.Noise(280, 280), 100),
	Entry("one in a data URL too", `{"url":"data:image/png;base64,%s"}`, pictures.Noise(280, 280), 100),
	Entry("a huge one as the provider scales it", `{"data":"%s"}`, pictures.PNG(3000, 3000), protocol.MaxImageTokens),
	Entry("a PDF by its pages", `{"file_data":"data:application/pdf;base64,%s"}`, pictures.PDF(3, 200_000), 3*protocol.PageTokens),
	Entry("an image within a text by its length", `{"text":"x = \"%s\""}`, pictures.Noise(100, 100)[:30000], 10000),
	Entry("other base64 by its length", `{"signature":"%s"}`, make([]byte, 30000), 10000),
)
