package command

import (
	"io"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestCommand(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Command")
}

func chunk(reason string) string {
	return `data: {"choices":[{"finish_reason":"` + reason + `"}]}` + "\r\n\r\n"
}

var _ = DescribeTable("A call keeps its name only for a reply that will be replayed", func(stream bool, reply string, answered bool) {
	for _, from := range []io.Reader{strings.NewReader(reply), iotest.OneByteReader(strings.NewReader(reply))} {
		program := httptest.NewRecorder()
		r := &relay{to: program, stream: stream}
		Expect(io.Copy(r, from)).To(BeEquivalentTo(len(reply)))
		Expect(program.Body.String()).To(Equal(reply))
		Expect(r.answered()).To(Equal(answered))
	}
},
	Entry("a whole stream", true, "event: message_stop\ndata: {\"type\":\"message_stop\"}\n\n", true),
	Entry("a finish reason", true, chunk("")+chunk("stop"), true),
	Entry("a stream that ends early", true, chunk(""), false),
	Entry("a server that gives up", true, chunk("abort"), false),
	Entry("an error after the finish reason", true, chunk("stop")+"data: {\"error\":{}}\n\n", false),
	Entry("a whole body", false, "{\n\"error\": null,\n\"content\": [{\"input\": {\"error\": {}}}]}", true),
	Entry("half a body", false, `{"content": [`, false),
	Entry("an error under status 200", false, `{"error": {"code": 502}}`, false),
	Entry("a failed response", false, `{"status": "failed"}`, false))
