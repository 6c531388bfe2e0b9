package loop_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"belay.dev/belay/agent-runner/loop"
	"belay.dev/belay/agent-runner/loop/looptest"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/scripted"
)

func TestLoop(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Loop")
}

// A world is one run, with its gateway, its model and two tools: Look only reads, and Bash has effects.
// Both return their argument "text", repeated "times" times.
type world struct {
	looptest.Gateway
	config  loop.Config
	task    *protocol.Assignment
	model   *scripted.Server
	effects []string
}

func newWorld(api scripted.API, script scripted.Script, options scripted.Options) *world {
	options.NoSDKRetries = true
	w := &world{model: scripted.Start(script, options)}
	w.Upstream, w.task = w.model.URL, &w.config.Assignment
	echo := func(_ context.Context, input json.RawMessage) tools.Result {
		return tools.Result{Text: strings.Repeat(gjson.GetBytes(input, "text").Str, max(int(gjson.GetBytes(input, "times").Int()), 1))}
	}
	schema := json.RawMessage(`{"type": "object", "properties": {"text": {"type": "string", "description": "<any> & all"}}}`)
	w.config = loop.Config{Assignment: looptest.Assignment(string(api)), Tools: []tools.Tool{
		{Name: "Look", Description: "Looks.", Schema: schema, ReadOnly: true, Run: echo},
		{Name: "Bash", Description: "Acts.", Schema: schema, Run: func(ctx context.Context, input json.RawMessage) tools.Result {
			w.effects = append(w.effects, gjson.GetBytes(input, "text").Str)
			return echo(ctx, input)
		}},
	}}
	return w
}

// start returns a world for the rest of the spec.
func start(api scripted.API, script scripted.Script) *world {
	w := newWorld(api, script, scripted.Options{})
	DeferCleanup(w.model.Close)
	return w
}

// lease runs the loop under a new lease.
func (w *world) lease() error {
	w.config.Session = w.Session()
	return loop.Run(context.Background(), w.config)
}

// run takes the attempt to its end, resuming after each lost lease.
func (w *world) run() *world {
	GinkgoHelper()
	err := w.lease()
	for resumes := 0; errors.Is(err, protocol.ErrLeaseLost) && resumes < 5; resumes++ {
		err = w.lease()
	}
	Expect(err).NotTo(HaveOccurred())
	Expect(w.Violations).To(BeEmpty())
	return w
}

// from returns a new run that goes on from this one, leaving out the turns from the given one on.
func (w *world) from(turn int32, script scripted.Script) *world {
	next := start(scripted.API(w.task.Models[0].API), script)
	*next.task = *w.task
	next.task.RunID, next.task.From = w.task.RunID+"+", &protocol.Origin{RunID: w.task.RunID, Turn: turn}
	next.Inherited = slices.DeleteFunc(slices.Clone(w.Entries), func(e protocol.Entry) bool { return turn > 0 && e.Turn >= turn })
	return next
}

// killAt ends the lease once, before or after the nth operation with the given prefix.
func (w *world) killAt(prefix string, n int, killAfter bool) {
	w.Intercept = func(operation string, after bool) int {
		if strings.HasPrefix(operation, prefix) && after == killAfter {
			if n--; n == 0 {
				return http.StatusGone
			}
		}
		return 0
	}
}

func (w *world) last() *scripted.Request {
	calls := w.model.Calls()
	return calls[len(calls)-1].Request
}

func (w *world) caps() (caps []int) {
	for _, call := range w.model.Calls() {
		caps = append(caps, call.MaxTokens)
	}
	return caps
}

// results are the texts of the tool results in the last request.
func (w *world) results() (texts []string) {
	for _, message := range w.last().Messages {
		for _, result := range message.Results {
			texts = append(texts, strings.TrimPrefix(result.Text, "Error: "))
		}
	}
	return texts
}

// said is all that the user said in the last request.
func (w *world) said() (text string) {
	for _, message := range w.last().Messages {
		if message.Role == scripted.User {
			text += message.Text + "\n"
		}
	}
	return text
}

func finishWith(outcome, output string) OmegaMatcher {
	return Equal(protocol.Request{Key: protocol.KeyEnd, Finish: &protocol.Finish{Outcome: outcome, Output: output}})
}

func completeWith(output string) OmegaMatcher { return finishWith("", output) }

func failWith(reason, words string) OmegaMatcher {
	return And(HaveField("Finish", BeNil()), HaveField("Fail.Reason", reason), HaveField("Fail.Message", ContainSubstring(words)))
}

func callNumber(r *scripted.Request) int {
	number, _ := strconv.Atoi(strings.TrimSuffix(r.Header.Get(protocol.HeaderCall), "-summary"))
	return number
}

func forSummary(r *scripted.Request) bool {
	return strings.HasSuffix(r.Header.Get(protocol.HeaderCall), "-summary")
}

// calls gives the nth reply to the nth call name, however often that is sent, and the last one after that.
func calls(replies ...scripted.Reply) scripted.Script {
	return func(r *scripted.Request) scripted.Reply { return replies[min(callNumber(r), len(replies))-1] }
}

var done = scripted.Say("Done.")

func look(text string) scripted.Reply { return scripted.Use("Look", scripted.Args{"text": text}) }

func bash(text string) scripted.Reply { return scripted.Use("Bash", scripted.Args{"text": text}) }

func thinking(reply scripted.Reply) scripted.Reply {
	reply.Thinking = "Let me <think> & see."
	return reply
}

func refusal(status int, body string) scripted.Reply {
	return scripted.Reply{Error: &scripted.Error{Status: status, Body: body}}
}

func onEachAPI(specs func(api scripted.API)) func() {
	return func() {
		for _, api := range scripted.APIs {
			Describe("on "+string(api), func() { specs(api) })
		}
	}
}
