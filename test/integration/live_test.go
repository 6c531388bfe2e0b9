package integration

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/plugin/cli"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/postgres"
	"belay.dev/belay/test/scripted"
)

// pluginRun is a command of the plugin that runs beside the spec.
type pluginRun struct {
	out  *gbytes.Buffer
	exit chan int
}

func startPlugin(s *harness.Space, gatewayURL string, args ...string) pluginRun {
	args = append(args, "--namespace", s.Name, "--kubeconfig", pluginConfigFor(gatewayURL))
	run := pluginRun{gbytes.NewBuffer(), make(chan int, 1)}
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(func() {
		cancel()
		GinkgoWriter.Printf("%s:\n%s", args, protocol.Tail(run.text(), 4096))
	})
	go func() { run.exit <- cli.Run(ctx, args, genericiooptions.IOStreams{Out: run.out, ErrOut: run.out}) }()
	return run
}

func (r pluginRun) text() string { return string(r.out.Contents()) }

// ended returns all that the command has printed, once it has succeeded.
func (r pluginRun) ended() string {
	GinkgoHelper()
	Eventually(r.exit).Should(Receive(BeZero()), r.text)
	return r.text()
}

// eventsOfFirstHalf is how many events of a stream hold the first half of a reply's text.
var eventsOfFirstHalf = map[scripted.API]int{scripted.Anthropic: 3, scripted.OpenAIChat: 2, scripted.OpenAIResponses: 5}

var _ = Describe("Live output", func() {
	const firstWords, lastWords = "First words. ", "Later words. "
	var (
		gate *scripted.Gate
		// A command that waits goes on once the spec has called release.
		waits   string
		release func()
	)
	halfway := func(api scripted.API) scripted.Reply {
		return scripted.Reply{Text: firstWords + lastWords, After: eventsOfFirstHalf[api], Gate: gate}
	}
	follow := func(s *harness.Space, name string) pluginRun {
		return startPlugin(s, local.GatewayURL, "logs", "-f", name)
	}
	status := func(s *harness.Space) func() string {
		return func() string { return startPlugin(s, local.GatewayURL, "status", "a").ended() }
	}
	once := func(texts ...string) OmegaMatcher {
		var all []OmegaMatcher
		for _, text := range texts {
			all = append(all, WithTransform(func(out string) int { return strings.Count(out, text) }, Equal(1)))
		}
		return And(all...)
	}
	BeforeEach(func() {
		gate = scripted.NewGate()
		DeferCleanup(gate.Open)
		file := filepath.Join(GinkgoT().TempDir(), "go")
		waits = "until [ -e " + file + " ]; do sleep 0.02; done"
		release = func() { Expect(os.WriteFile(file, nil, 0o600)).To(Succeed()) }
	})

	DescribeTable("shows a reply to a watcher who comes in its middle, and writes nothing for that", func(api scripted.API) {
		s := local.Space(scripted.Always(halfway(api)))
		s.SetModel("default", s.Model, api, "")
		s.Apply(lone("a", "description: Speak., agent: {}"))
		Eventually(gate.Reached).Should(Equal(1))
		Eventually(s.Task).WithArguments("a").Should(HaveField("Status.Owner", Not(BeEmpty())))
		task := s.Task("a")
		records := succeeded(local.History(s, task.UID, ""))

		logs := follow(s, "a")
		Eventually(logs.text).Should(HaveSuffix("assistant\n  " + firstWords))
		Expect(local.History(s, task.UID, "")).To(Equal(records))
		Expect(s.Task("a").ResourceVersion).To(Equal(task.ResourceVersion))
		Expect(status(s)()).To(ContainSubstring("turn 1: calling the model"))
		gate.Open()
		Expect(logs.ended()).To(And(ContainSubstring(firstWords+lastWords+"\n"), once(firstWords, "── Turn 1")))
	}, Entry(nil, scripted.Anthropic), Entry(nil, scripted.OpenAIChat), Entry(nil, scripted.OpenAIResponses))

	It("shows a Bash call's output, and then only what the result adds", func() {
		s := local.Space(scripted.Turns(runs(`printf '\033[1mt%s\033[m\nha' op; `+waits+`; echo lf; exit 3`), scripted.Say("Done.")))
		s.Apply(lone("a", "description: Run., agent: {tools: [Bash]}"))
		logs, asJSON := follow(s, "a"), startPlugin(s, local.GatewayURL, "logs", "-f", "a", "-o", "json")
		Eventually(logs.text).Should(HaveSuffix("result Bash\n  top\n  ha"))
		Eventually(status(s)).Should(MatchRegexp(`turn 1: Bash printf .* \(\d+s\)`))
		release()
		Expect(logs.ended()).To(And(once("  top\n", "  half\n", "exit code 3"), ContainSubstring("result Bash (error)\n")))
		Expect(asJSON.ended()).To(Equal(startPlugin(s, local.GatewayURL, "logs", "a", "-o", "json").ended()))
	})

	It("shows a command agent's streams and its model's reply", func() {
		s := local.Space(scripted.Always(halfway(scripted.Anthropic)))
		script := `printf 'one '; printf 'warning' >&2; curl -sS -o /dev/null -H "x-api-key: $ANTHROPIC_API_KEY" ` +
			`-H 'anthropic-version: 2023-06-01' -H 'content-type: application/json' $ANTHROPIC_BASE_URL/v1/messages ` +
			`-d '{"model":"scripted","max_tokens":99,"stream":true,"messages":[{"role":"user","content":"Hi"}]}'; ` +
			`seq -f %0999.0f 1200 >&2; echo past the first mebibyte >&2; ` + waits + `; echo two`
		s.Apply(lone("a", fmt.Sprintf("agent: {command: [sh, -c, %q]}", script)))
		logs := follow(s, "a")
		Eventually(logs.text).Should(And(ContainSubstring("one "), ContainSubstring("warning"), ContainSubstring(firstWords)))
		gate.Open()
		Eventually(logs.text).Should(ContainSubstring("mebibyte\n"))
		Eventually(status(s)).Should(ContainSubstring("printed: "))
		release()
		Expect(logs.ended()).To(once("warning", firstWords, lastWords, "mebibyte\n"))
	})

	It("shows a background job in its task's transcript and in its own", func() {
		job := scripted.Use("Bash", scripted.Args{"command": "echo $((6*7))nd; " + waits + "; echo $((7*7))th", "run_in_background": true})
		s := local.Space(scripted.Turns(job, scripted.Say("Done.")))
		local.RunJobs(s)
		s.Apply(lone("a", "description: Run., agent: {tools: [Bash]}"))
		logs := follow(s, "a")
		Eventually(s.Jobs).Should(HaveLen(1))
		name := s.Jobs()[0].Name
		ofJob := follow(s, name)
		Eventually(logs.text).Should(ContainSubstring("job " + name + "\n  42nd\n"))
		Eventually(ofJob.text).Should(HaveSuffix("job " + name + "\n  42nd\n"))
		Eventually(status(s)).Should(ContainSubstring("waiting for its background jobs"))
		release()
		Expect(ofJob.ended()).To(And(once("42nd"), ContainSubstring("  42nd\n  49th\n\n── Completed")))
		logs.ended()
	})

	It("marks a reply that broke off, and shows the next try", func() {
		broken := halfway(scripted.Anthropic)
		broken.Reset = true
		s := local.Space(scripted.Sequence(broken, scripted.Say("Whole.")))
		s.Apply(lone("a", "description: Speak., agent: {}"))
		logs := follow(s, "a")
		Eventually(logs.text).Should(HaveSuffix(firstWords))
		gate.Open()
		Expect(logs.ended()).To(MatchRegexp(`(?s)First words. \ndropped\n.* was not kept\nrecovery .*assistant\n  Whole.\n`))
	})

	It("goes on with a reply whose runner was killed", func() {
		s := local.Space(scripted.Always(halfway(scripted.Anthropic)))
		s.Apply(lone("a", "description: Speak., agent: {}"))
		logs := follow(s, "a")
		Eventually(logs.text).Should(HaveSuffix(firstWords))
		local.Kubelet.Kill(harness.Get(s, s.Owner("a"), &corev1.Pod{}).UID)
		Eventually(logs.text).Should(ContainSubstring("RunnerLost"))
		gate.Open()
		Expect(logs.ended()).To(And(once(firstWords), ContainSubstring("assistant (continued)\n  "+lastWords)))
		Expect(s.Model.Count()).To(Equal(1))
	})

	It("crosses from one manager to another, and outlasts a restart of each", func(ctx context.Context) {
		server := succeeded(postgres.New(ctx))
		DeferCleanup(server.Close)
		local.Restart(func() { local.JournalURL = succeeded(server.NewDatabase(ctx)) })
		file := filepath.Join(GinkgoT().TempDir(), "lines")
		write := func(text string) { Expect(os.WriteFile(file, []byte(text), 0o600)).To(Succeed()) }
		write("one\n")
		s := local.Space(scripted.Turns(runs("tail -s 0.02 -f "+file+" 2>&- & "+waits+"; kill $!"), halfway(scripted.Anthropic)))
		s.Apply(lone("a", "description: Run., agent: {tools: [Bash]}"))
		s.AwaitTask("a", v1alpha1.Running)
		other := local.AnotherManager()
		s.ReaderToken()
		logs := startPlugin(s, other.GatewayURL, "logs", "-f", "a")
		Eventually(logs.text).Should(HaveSuffix("result Bash\n  one\n"))
		Expect(startPlugin(s, other.GatewayURL, "status", "a").ended()).To(ContainSubstring("turn 1: Bash tail"))

		add := func(text string) {
			GinkgoHelper()
			lines := succeeded(os.OpenFile(file, os.O_APPEND|os.O_WRONLY, 0))
			succeeded(lines.WriteString(text))
			Expect(lines.Close()).To(Succeed())
		}
		other.StopManager()
		add("two\n")
		other.StartManager()
		Eventually(logs.text).Should(HaveSuffix("result Bash\n  one\n  two\n"))
		local.StopManager()
		add("three\n")
		local.StartManager()
		Eventually(logs.text).Should(HaveSuffix("result Bash\n  one\n  two\n  three\n"))
		release()
		Eventually(logs.text).Should(HaveSuffix(firstWords))
		gate.Open()
		Expect(logs.ended()).To(once("  one\n", "  three\n", firstWords+lastWords))
	})

	It("is sent by no runner while nobody watches, and to no reader of another namespace", func(ctx context.Context) {
		s, stranger := local.Space(scripted.Turns(runs("seq 100"), scripted.Say("Done."))), local.Space(done)
		// A namespace gets its reader with its first work.
		stranger.Apply(lone("a", "description: Speak., agent: {}"))
		var sent atomic.Int32
		local.Kubelet.SetHook(s.Name, func(_ *corev1.Pod, gateway *protocol.Client, _ func()) bool {
			next := gateway.Transport
			gateway.Transport = harness.Transport(func(r *http.Request) (*http.Response, error) {
				if strings.HasSuffix(r.URL.Path, "/live") {
					sent.Add(1)
				}
				return next.RoundTrip(r)
			})
			return true
		})
		s.Apply(lone("a", "description: Run., agent: {tools: [Bash]}"))
		scope := string(s.AwaitTask("a", v1alpha1.Completed).UID)
		Expect(sent.Load()).To(BeZero())

		gateway := succeeded(protocol.NewClient(local.GatewayURL, gatewayCA(), "")).Transport
		answer := func(path, token string) int {
			request := succeeded(http.NewRequestWithContext(ctx, http.MethodGet, local.GatewayURL+path+scope+"?task=a", nil))
			request.Header.Set(protocol.HeaderToken, token)
			response, err := gateway.RoundTrip(request)
			Expect(err).NotTo(HaveOccurred())
			defer response.Body.Close()
			succeeded(io.ReadFull(response.Body, make([]byte, 1)))
			return response.StatusCode
		}
		for _, path := range []string{livetext.WatchPath, livetext.ActivityPath} {
			Expect(answer(path, s.ReaderToken())).To(Equal(http.StatusOK))
			Expect(answer(path, stranger.ReaderToken())).To(Equal(http.StatusNotFound))
			Expect(answer(path, "")).To(Equal(http.StatusUnauthorized))
		}
	})

	It("ends when the task is deleted", func(ctx context.Context) {
		s := local.Space(scripted.Always(halfway(scripted.Anthropic)))
		s.Apply(lone("a", "description: Speak., agent: {}"))
		logs := follow(s, "a")
		Eventually(logs.text).Should(HaveSuffix(firstWords))
		Expect(s.Client.Delete(ctx, s.Task("a"))).To(Succeed())
		Eventually(logs.exit).Should(Receive(Equal(1)))
	})
})

var _ = Describe("After an edit", func() {
	It("history says what it changed, and the table of tasks which round it replaced", func(ctx context.Context) {
		s := local.Space(done)
		s.ApplyWorkflow(chain)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		s.ApplyWorkflow(`
inputs: {topic: bees}
agents: [{name: a, maxTurns: 7}]
tasks: [{name: first, description: Begin.}, {name: extra, description: More.}]`)
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		s.ReaderToken()
		Expect(startPlugin(s, local.GatewayURL, "history", "wf").ended()).To(And(
			ContainSubstring(`change │ inputs.topic added: "bees"`),
			MatchRegexp(`change │ agents\[a\].maxTurns.* 7\n`),
			ContainSubstring(`change │ tasks[first].description: "First." → "Begin."`),
			ContainSubstring(`change │ tasks[extra] added: {`),
			ContainSubstring(`change │ tasks[last] removed: {`)))

		table := succeeded(s.Clientset.RESTClient().Get().
			AbsPath("/apis/belay.dev/v1alpha1/namespaces", s.Name, "agenttasks").
			SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(ctx))
		Expect(string(table)).To(And(ContainSubstring(`"name":"Superseded"`),
			ContainSubstring(`["wf-first","Completed",true,`), ContainSubstring(`["wf-first-r2","Completed",null,`)))
	})

	It("history names a lone task's own fields", func() {
		s := local.Space(done)
		for _, spec := range []string{"description: One., agent: {}", "description: Two., agent: {instructions: Be brief.}"} {
			s.Apply(lone("a", spec))
			s.AwaitTask("a", v1alpha1.Completed)
		}
		s.ReaderToken()
		Expect(startPlugin(s, local.GatewayURL, "history", "a").ended()).To(And(
			ContainSubstring(`change │ description: "One." → "Two."`),
			ContainSubstring(`change │ agent.instructions added: "Be brief."`)))
	})
})
