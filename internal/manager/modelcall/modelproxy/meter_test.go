package modelproxy

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/test/recorded"
)

// lastCount finds a count in a response with no knowledge of its structure.
func lastCount(response, fields string) int64 {
	matches := regexp.MustCompile(`"(?:`+fields+`)": ?(\d+)`).FindAllStringSubmatch(response, -1)
	if matches == nil {
		return 0
	}
	n, _ := strconv.ParseInt(matches[len(matches)-1][1], 10, 64)
	return n
}

func eachEvent(stream io.Reader, handle func(raw []byte, data string)) error {
	quota := memory.NewQuota(memory.DefaultLimit)
	return readEvents(context.Background(), stream, quota, run.Scope, func(raw []byte, data string) error {
		handle(raw, data)
		return nil
	})
}

var _ = Describe("The meter", func() {
	It("agrees with the counts in real providers' replies", func(ctx context.Context) {
		exchanges, err := recorded.Load(ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(len(exchanges)).To(BeNumerically(">", 400))
		for _, x := range exchanges {
			m := meter{api: v1alpha1.API(x.API)}
			if x.Streamed() {
				var relayed strings.Builder
				Expect(eachEvent(strings.NewReader(x.Response), func(raw []byte, data string) {
					relayed.Write(raw)
					m.event(data)
				})).To(Succeed())
				Expect(strings.TrimSpace(relayed.String())).To(Equal(strings.TrimSpace(x.Response)), x.Name)
			} else {
				m.whole([]byte(x.Response))
			}
			Expect(m.complete()).To(BeTrue(), x.Name)
			Expect(len(m.text)+len(m.tools)).NotTo(BeZero(), x.Name)

			u, estimated := m.billed(0)
			Expect(estimated).To(BeFalse(), x.Name)
			Expect(u.CacheRead).To(Equal(lastCount(x.Response, "cached_tokens|cache_read_input_tokens")), x.Name)
			if m.api == v1alpha1.Anthropic {
				Expect([]int64{u.Input, u.Output, u.CacheWrite}).To(Equal([]int64{lastCount(x.Response, "input_tokens"),
					lastCount(x.Response, "output_tokens"), lastCount(x.Response, "cache_creation_input_tokens")}), x.Name)
			} else {
				Expect(u.Tokens()).To(Equal(lastCount(x.Response, "total_tokens")), x.Name)
				Expect(u.Tokens()-u.Output).To(Equal(lastCount(x.Response, "prompt_tokens|input_tokens")), x.Name)
			}
		}
	})

	DescribeTable("knows a failure", func(api v1alpha1.API, event string) {
		m := meter{api: api}
		m.event(event)
		m.event("[DONE]")
		Expect(m.failure).NotTo(BeEmpty())
		Expect(m.complete()).To(BeFalse())
		usage, _ := m.billed(1000)
		Expect(usage).To(BeZero())
	},
		Entry("in a choice", v1alpha1.OpenAIChat, `{"choices":[{"finish_reason":"error","error":{"code":502}}]}`),
		Entry("as a finish reason", v1alpha1.OpenAIChat, `{"choices":[{"finish_reason":"insufficient_system_resource"}]}`),
		Entry("as a flat event", v1alpha1.OpenAIResponses, `{"type":"error","code":"context_length_exceeded"}`),
		Entry("as a failed response", v1alpha1.OpenAIResponses, `{"type":"response.failed","response":{"status":"failed","error":null}}`),
	)
})

func FuzzMeter(f *testing.F) {
	f.Add("event: message_start\r\ndata: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":1e99}}}\r\n\r\n")
	f.Add(`data: {"choices":[{"delta":{"content":"é","tool_calls":[{"function":{"name":"a","arguments":"{"}}]},"finish_reason":"stop"}]}` + "\n\ndata: [DONE]")
	f.Add(`{"status":"completed","output":[{"name":"a","arguments":"{}"}],"usage":{"input_tokens":1,"output_tokens":-2,"input_tokens_details":{"cached_tokens":5}}}`)
	f.Add(`data: {"usage":{"prompt_tokens":NaN,"completion_tokens":1}}` + "\n\n")
	f.Fuzz(func(t *testing.T, response string) {
		g := NewWithT(t)
		for api := range paths {
			streamed, whole := meter{api: api}, meter{api: api}
			var relayed []byte
			g.Expect(eachEvent(iotest.HalfReader(strings.NewReader(response)), func(raw []byte, data string) {
				relayed = append(relayed, raw...)
				streamed.event(data)
			})).To(Succeed())
			g.Expect(strings.HasPrefix(response, string(bytes.TrimRight(relayed, "\r\n")))).To(BeTrue())
			whole.whole([]byte(response))
			for _, m := range []meter{streamed, whole} {
				u, _ := m.billed(1)
				g.Expect([]int64{u.Input, u.Output, u.CacheRead, u.CacheWrite}).To(HaveEach(And(BeNumerically(">=", 0), BeNumerically("<=", maxCount))))
				g.Expect(len(m.text)).To(BeNumerically("<=", maxSummaryText))
				g.Expect(len(m.tools)).To(BeNumerically("<=", maxSummaryTools))
			}
		}
	})
}

func FuzzShape(f *testing.F) {
	f.Add(`{"model":"a","Model":"b","max_tokens":9e9,"stream":true,"messages":[{"content":"\"}"}]}`)
	f.Add(` {"thinking":{"budget_tokens":5000},"max_to\u212aens":5001,"\ud800":null}`)
	f.Fuzz(func(t *testing.T, body string) {
		spec := &v1alpha1.AgentModelSpec{API: v1alpha1.OpenAIChat, Model: "m", MaxOutputTokens: 100}
		s, refusal := shape([]byte(body), spec, endpoint{generates: true})
		if refusal != nil {
			return
		}
		// encoding/json ignores case and lets the last duplicate win.
		var seen struct {
			Model     string
			MaxTokens json.RawMessage `json:"max_tokens"`
		}
		g := NewWithT(t)
		g.Expect(json.Unmarshal(s.json, &seen)).To(Succeed())
		g.Expect(seen.Model).To(Equal("m"))
		limit, _ := strconv.ParseFloat(string(seen.MaxTokens), 64)
		g.Expect(limit).To(BeNumerically("<=", 100))
	})
}
