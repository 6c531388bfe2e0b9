package integration

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/manager/tracing"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// collector receives OTLP over HTTP.
type collector struct {
	down    atomic.Bool
	refused atomic.Int64

	mu    sync.Mutex
	spans []*tracepb.Span
	raw   []byte
}

func (c *collector) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if c.down.Load() || err != nil {
		c.refused.Add(1)
		panic(http.ErrAbortHandler)
	}
	defer GinkgoRecover()
	var request collectorpb.ExportTraceServiceRequest
	Expect(proto.Unmarshal(body, &request)).To(Succeed())
	Expect(r.URL.Path).To(Equal("/v1/traces"))
	Expect(r.Header.Get("Authorization")).To(Equal("Bearer token"))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.raw, c.spans = append(c.raw, body...), append(c.spans, request.ResourceSpans[0].ScopeSpans[0].Spans...)
}

func attributesOf(span *tracepb.Span) map[string]string {
	all := map[string]string{}
	for _, a := range span.Attributes {
		if all[a.Key] = a.Value.GetStringValue(); all[a.Key] == "" {
			all[a.Key] = fmt.Sprint(a.Value.GetIntValue())
		}
	}
	return all
}

// trees draws each trace whose root has come, and checks that every span lies within its parent.
func (c *collector) trees() (lines []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var draw func(parent *tracepb.Span, indent string)
	draw = func(parent *tracepb.Span, indent string) {
		for _, span := range c.spans {
			if !slices.Equal(span.ParentSpanId, parent.GetSpanId()) || parent != nil && !slices.Equal(span.TraceId, parent.TraceId) {
				continue
			}
			if parent != nil {
				Expect(span.StartTimeUnixNano).To(BeNumerically(">=", parent.StartTimeUnixNano), span.Name)
				Expect(span.EndTimeUnixNano).To(BeNumerically("<=", parent.EndTimeUnixNano), span.Name)
			}
			line := indent + span.Name
			if span.Status.GetCode() == tracepb.Status_STATUS_CODE_ERROR {
				line += " !" + attributesOf(span)["error.type"]
			}
			lines = append(lines, line)
			draw(span, indent+"  ")
		}
	}
	draw(nil, "")
	return lines
}

var _ = Describe("Traces", func() {
	DescribeTable("are off, or refused, with", func(endpoint, name, value string, outcome OmegaMatcher) {
		env := map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, name: value}
		client, err := tracing.FromEnv(func(name string) string { return env[name] })
		Expect(client).To(BeNil())
		Expect(err).To(outcome)
	},
		Entry("no endpoint", "", "OTEL_SERVICE_NAME", "mine", Succeed()),
		Entry("the standard switch", "http://127.0.0.1", "OTEL_SDK_DISABLED", "TRUE", Succeed()),
		Entry("no scheme", "collector:4318", "", "", MatchError(ContainSubstring("must be a URL"))),
		Entry("gRPC", "http://127.0.0.1", "OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", MatchError(ContainSubstring("only http/protobuf"))),
	)

	It("show each attempt and call once, across a restart and an outage, with no content", func() {
		c := &collector{}
		server := httptest.NewServer(c)
		DeferCleanup(server.Close)
		GinkgoT().Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", server.URL+"/v1/traces")
		GinkgoT().Setenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "authorization=Bearer%20token")
		client, err := tracing.FromEnv(os.Getenv)
		Expect(err).NotTo(HaveOccurred())
		local.Restart(func() {
			local.JournalDir, local.Configure = GinkgoT().TempDir(), func(o *manager.Options) { o.Traces = client }
		})

		sleep := scripted.Use("Bash", scripted.Args{"command": "sleep 0.2; echo private"})
		sleep.Usage = scripted.Usage{Input: 10, Output: 5, CacheRead: 100, CacheWrite: 20}
		s := local.Space(scripted.Route(
			scripted.When("private work", sleep, scripted.Use("AskUser", scripted.Args{"question": "private?"}),
				scripted.Use("Read", scripted.Args{"file_path": "private"}), scripted.Say("private")),
			scripted.When("private check", scripted.Fail(400, "private"))))
		s.ApplyWorkflow(`
agents: [{name: coder, tools: [Bash, Read, AskUser]}, {name: judge}]
tasks:
- {name: code, agent: coder, description: private work}
- {name: approve, human: true, description: private, blockedBy: [code]}
- {name: check, agent: judge, description: private check, blockedBy: [approve]}`)
		s.AwaitWorkflow("wf", v1alpha1.WaitingInput)
		Eventually(func() int { c.mu.Lock(); defer c.mu.Unlock(); return len(c.spans) }).Should(Equal(3))
		c.down.Store(true)
		s.Patch(s.Task("wf-code"), "spec: {answer: {text: private}}")
		s.AwaitTask("wf-approve", v1alpha1.WaitingInput)
		Eventually(c.refused.Load).ShouldNot(BeZero())
		local.Restart(func() { c.down.Store(false) })
		s.Patch(s.Task("wf-approve"), "spec: {answer: {outcome: approved}}")
		s.AwaitWorkflow("wf", v1alpha1.Failed)
		s.Model.SetScript(done)
		Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(BeEmpty())

		Eventually(c.trees).Should(Equal([]string{
			"invoke_workflow wf !TaskFailed",
			"  invoke_agent coder",
			"    chat scripted", "    execute_tool Bash",
			"    chat scripted", "    execute_tool AskUser",
			"    chat scripted", "    execute_tool Read !tool_error",
			"    chat scripted",
			"  task wf-approve",
			"  invoke_agent judge !InvalidRequest",
			"    chat scripted !400",
			"invoke_workflow wf",
			"  invoke_agent judge",
			"    chat scripted",
		}))
		Expect(c.spans).To(HaveLen(15))
		Expect(string(c.raw)).To(And(ContainSubstring("service.name"), Not(ContainSubstring("private"))))
		chat, bash := c.spans[0], c.spans[1]
		Expect(chat.Kind).To(Equal(tracepb.Span_SPAN_KIND_CLIENT))
		Expect(attributesOf(chat)).To(And(HaveKeyWithValue("gen_ai.provider.name", "anthropic"), HaveKeyWithValue("gen_ai.usage.input_tokens", "130"),
			HaveKeyWithValue("gen_ai.usage.output_tokens", "5"), HaveKeyWithValue("belay.task", "wf-code"), HaveKeyWithValue("k8s.namespace.name", s.Name)))
		Expect(bash.EndTimeUnixNano - bash.StartTimeUnixNano).To(BeNumerically(">=", 200e6))
	})
})

var _ = It("A deleted AgentModel's series go with it", func(ctx context.Context) {
	s := local.Space(done)
	s.ApplyWorkflow(chain)
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	series := func() (names []string, err error) {
		families, err := metrics.Registry.Gather()
		for _, family := range families {
			if strings.HasPrefix(family.GetName(), "belay_model_") && strings.Contains(family.String(), `"`+s.Name+`"`) {
				names = append(names, family.GetName())
			}
		}
		return names, err
	}
	Expect(series()).To(ContainElement("belay_model_tokens_total"))
	Expect(s.Client.Delete(ctx, harness.Get(s, "default", &v1alpha1.AgentModel{}))).To(Succeed())
	Eventually(series).Should(BeEmpty())
})

var _ = Describe("The dashboard and the manual", func() {
	It("name only metrics and labels that a workflow makes the manager export, and the manual names them all", func() {
		gate := scripted.NewGate()
		s := local.Space(scripted.Sequence(scripted.Fail(529, "Overloaded"), scripted.Say("Done.").Behind(gate)))
		s.ApplyWorkflow(strings.Replace(chain, "{name: a}", "{name: a, recovery: {backoff: 1ms}}", 1) + notifyAll)
		Eventually(gate.Reached).Should(Equal(1))
		s.DeletePod(s.Owner("wf-first"))
		Eventually(s.Reasons("wf-first")).Should(ContainElement("Resumed"))
		gate.Open()
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Eventually(s.Reasons("wf")).Should(ContainElement("NotifyFailed"))
		t := withTemplate(s, gated, `schedules: [{cron: "0 0 29 2 *"}]`)
		t.deliver(context.Background(), "1")
		Eventually(t.status).Should(HaveField("Triggers", HaveLen(1)))
		Eventually(modelStatus(waitForRoom())).Should(HaveField("Spent", Not(BeNil())))

		families, err := metrics.Registry.Gather()
		Expect(err).NotTo(HaveOccurred())
		var names []string
		labels := map[string][]string{}
		for _, family := range families {
			if name := family.GetName(); strings.HasPrefix(name, "belay_") {
				names, labels[name] = append(names, name), []string{}
				for _, label := range family.Metric[0].Label {
					labels[name] = append(labels[name], label.GetName())
				}
				if family.Metric[0].Histogram != nil {
					labels[name+"_count"], labels[name+"_bucket"] = labels[name], append(slices.Clone(labels[name]), "le")
					delete(labels, name)
				}
			}
		}

		var dashboard struct {
			Panels     []struct{ Targets []struct{ Expr string } }
			Templating struct{ List []struct{ Query string } }
		}
		data, err := os.ReadFile(harness.Root("charts/belay/files/dashboard.json"))
		Expect(json.Unmarshal(data, &dashboard), err).To(Succeed())
		var queries []string
		for _, variable := range dashboard.Templating.List[1:] {
			queries = append(queries, variable.Query)
		}
		for _, panel := range dashboard.Panels {
			for _, target := range panel.Targets {
				queries = append(queries, target.Expr)
			}
		}
		metric, label := regexp.MustCompile(`belay_\w+`), regexp.MustCompile(`by \(([^)]+)\)|(\w+)!?=~?"`)
		for _, query := range queries {
			Expect(metric.FindAllString(query, -1)).To(HaveEach(BeKeyOf(labels)), query)
			for _, used := range label.FindAllStringSubmatch(query, -1) {
				Expect(labels[metric.FindString(query)]).To(ContainElements(strings.Split(used[1]+used[2], ", ")), query)
			}
		}
		manual, err := os.ReadFile(harness.Root("docs/observability.md"))
		Expect(metric.FindAllString(string(manual), -1), err).To(And(ContainElements(names), HaveEach(Or(BeElementOf(names), BeKeyOf(labels)))))
	})
})
