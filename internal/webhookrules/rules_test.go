package webhookrules_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/webhookrules"
)

func TestWebhookRules(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Webhook rules")
}

const issue = `{"action": "opened", "id": 9007199254740993, "score": 1.5, "text": null,
	"labels": [{"name": "<bug>", "id": 1296269}]}`

func payload(body string) webhookrules.Payload {
	GinkgoHelper()
	header := http.Header{"X-Github-Event": {"issues"}, "Authorization": {"Bearer secret"}, "X-Gitlab-Token": {"secret"}}
	p, err := webhookrules.NewPayload(header, []byte(body))
	Expect(err).NotTo(HaveOccurred())
	return p
}

func rules(when, input v1alpha1.Expression) *webhookrules.Rules {
	GinkgoHelper()
	r, err := webhookrules.Compile(v1alpha1.Webhook{When: when, InputsFrom: map[string]v1alpha1.Expression{"x": input}})
	Expect(err).NotTo(HaveOccurred())
	return r
}

var _ = Describe("A webhook's rules", func() {
	DescribeTable("are refused with the cause", func(when, input v1alpha1.Expression, message string) {
		webhook := v1alpha1.Webhook{When: when, InputsFrom: map[string]v1alpha1.Expression{"x": input}}
		Expect(webhookrules.Compile(webhook)).Error().To(MatchError(MatchRegexp(message)))
	},
		Entry(nil, v1alpha1.Expression(`body.a = 1`), v1alpha1.Expression("1"), `^when: Syntax error.*column 8$`),
		Entry(nil, v1alpha1.Expression(`payload.a`), v1alpha1.Expression("1"), `^when: undeclared reference to 'payload'`),
		Entry(nil, v1alpha1.Expression(`headers.a`), v1alpha1.Expression("1"), `^when gives a string`),
		Entry(nil, v1alpha1.Expression(`body.a.matches("(")`), v1alpha1.Expression("1"), `^when: invalid matches`),
		Entry(nil, v1alpha1.Expression(`true`), v1alpha1.Expression("shop"), `^inputsFrom.x: undeclared reference`),
	)

	DescribeTable("say why when does not hold", func(ctx context.Context, when, objection string) {
		Expect(rules(v1alpha1.Expression(when), "1").Objection(ctx, payload(issue))).To(Equal(objection))
	},
		Entry(nil, `body.action == "opened" && body.labels.exists(l, l.id == 1296269) && body.score > 1`, ""),
		Entry(nil, `headers["X-GitHub-Event"] == headers["x-github-event"] && "X-GitHub-Event" in headers`, ""),
		Entry(nil, `body.action == "closed"`, "when is false"),
		Entry(nil, `body.ref == "main"`, "when does not hold: no such key: ref"),
		Entry(nil, `body.action`, "when gives a string, and not true or false"),
	)

	DescribeTable("give an input as text", func(ctx context.Context, input string, want ...string) {
		inputs, err := rules("true", v1alpha1.Expression(input)).Inputs(ctx, payload(issue))
		Expect(inputs, err).To(ConsistOf(want))
	},
		Entry(nil, `body.action`, "opened"),
		Entry(nil, `body.id`, "9007199254740993"),
		Entry(nil, `body.score`, "1.5"),
		Entry(nil, `body.labels`, `[{"id":1296269,"name":"<bug>"}]`),
		Entry(nil, `body.?action`, "opened"),
		Entry(nil, `body.?missing`),
		Entry(nil, `body.text`),
		Entry("with no credential among the headers", `headers`, `{"x-github-event":"issues"}`),
	)

	It("name an input whose field is missing", func(ctx context.Context) {
		Expect(rules("true", "body.missing").Inputs(ctx, payload(issue))).Error().
			To(MatchError("inputsFrom.x: no such key: missing"))
	})

	DescribeTable("are cut short", func(ctx context.Context, when string) {
		body := `{"list": [` + strings.Repeat("0,", 99) + `0], "text": "` + strings.Repeat("a", 1<<20) + `"}`
		Expect(rules(v1alpha1.Expression(when), "1").Objection(ctx, payload(body))).Error().
			To(MatchError(webhookrules.ErrTooCostly))
	},
		Entry("in loops", `body.list.all(a, body.list.all(b, body.list.all(c, body.list.all(d, true))))`),
		Entry("on long texts", `body.list.all(a, !body.text.contains("b"))`),
		Entry("on large values", `size(body.list.map(a, body.text)) > 0`),
		Entry("on values that double", `size([1]`+strings.Repeat(".map(a, [a, a, a, a])", 20)+`) > 0`),
	)

	It("take the largest body, but none that would decode to far more", func(ctx context.Context) {
		large := `{"text": "` + strings.Repeat("a", webhookrules.MaxBody-20) + `", "a": 1}`
		Expect(rules(`body.a == 1 && body.text != ""`, "1").Objection(ctx, payload(large))).To(BeEmpty())
		dense := `{"a": 1, "a": [` + strings.Repeat("{},", webhookrules.MaxTokens/2) + `{}]}`
		Expect(webhookrules.NewPayload(nil, []byte(dense))).Error().To(MatchError(ContainSubstring("JSON tokens")))
	})
})
