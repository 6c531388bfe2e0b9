package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// inShell runs a command with the Bash tool of a new task, and returns what it printed.
func inShell(s *harness.Space, name, command string) string {
	GinkgoHelper()
	s.Model.SetScript(echo(command))
	s.Apply("{kind: AgentTask, metadata: {name: " + name + "}, spec: {description: Run it., agent: {tools: [Bash]}}}")
	return s.AwaitTask(name, v1alpha1.Completed).Status.Output
}

// curl prints the status of a request, within the test's own cluster, that bears the Pod's token.
func curl(header, url, more string) string {
	return fmt.Sprintf(`curl -sk -m 20 -o /dev/null -w '%%{http_code} ' -H "%s $(cat %s)" %s %s; `, header, protocol.TokenPath, more, url)
}

const (
	bearer  = "Authorization: Bearer"
	gateway = "https://belay-gateway.belay-system.svc"
)

var _ = Describe("An agent's shell", func() {
	It("holds no provider key and no Kubernetes token, and its own token has no rights there", func() {
		s := cluster.Space(nil)
		// The pattern is in two pieces, so that it does not find itself.
		pattern := fmt.Sprintf("'%s[%c]'", harness.Key[:len(harness.Key)-1], harness.Key[len(harness.Key)-1])
		Expect(strings.Fields(inShell(s, "look", "env | grep -c "+pattern+"; grep -rls "+pattern+
			" /belay /workspace /home /tmp /etc /run /var /proc/[0-9]*/environ /proc/[0-9]*/cmdline | wc -l; "+
			"find /var/run/secrets /run/secrets -type f 2>/dev/null | wc -l; "+
			curl(bearer, "https://kubernetes.default.svc/api/v1/namespaces/"+s.Name+"/secrets/provider", "")+
			curl(bearer, "https://kubernetes.default.svc/apis/belay.dev/v1alpha1/namespaces/"+s.Name+"/agenttasks", ""),
		))).To(Equal([]string{"0", "0", "0", "401", "401"}))
	})

	It("is refused the journal, the files and the budget of another workflow in its namespace", func() {
		gate := scripted.NewGate()
		s := cluster.Space(scripted.Turns(bash("echo private > theirs"), scripted.Say("Mine.").Behind(gate)))
		s.ApplyWorkflow(oneShellTask + "\nbudget: {tokens: 100000}")
		Eventually(gate.Reached).Should(Equal(1))
		s.Owner("wf-a")
		lease := gateway + "/v1/leases/" + s.Task("wf-a").Status.RunID + ".1/"

		Expect(strings.Fields(inShell(s, "neighbour", "find / -path /proc -prune -o -name theirs -print 2>/dev/null | wc -l; "+
			curl(bearer, lease+"load", "-d {}")+
			curl(bearer, lease+"requests", `-d '{"key": "end", "finish": {"output": "Forged."}}'`)+
			curl(bearer, lease+"models/default/v1/messages", `-d '{"max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}]}'`)+
			curl(protocol.HeaderToken+":", gateway+protocol.HistoryPath+string(s.Workflow("wf").UID), ""),
		))).To(Equal([]string{"0", "410", "410", "410", "401"}))

		By("showing that the lease is real, since its own Pod may use it")
		Expect(kubectl(s, "exec", s.Owner("wf-a"), "--", "bash", "-c", curl(bearer, lease+"load", "-d {}"))).To(Equal("200 "))
		gate.Open()
		Expect(s.AwaitTask("wf-a", v1alpha1.Completed).Status).To(And(HaveField("Output", "Mine."), HaveField("Usage.Calls", int64(2))))
	})
})

var _ = It("A transcript is read by whoever may view its namespace, and by nobody else", func() {
	s, elsewhere := cluster.Space(scripted.Turns(scripted.Say("A private thought."))), cluster.Space(nil)
	s.Apply("{kind: AgentTask, metadata: {name: a}, spec: {description: Think., agent: {}}}")
	elsewhere.Apply("{kind: AgentTask, metadata: {name: a}, spec: {description: Decide., human: true}}")
	scope := s.AwaitTask("a", v1alpha1.Completed).UID
	Expect(kubectl(s, "create", "rolebinding", "viewer", "--clusterrole", "view", "--user", "viewer")).Error().NotTo(HaveOccurred())
	Expect(kubectl(elsewhere, "create", "rolebinding", "stranger", "--clusterrole", "admin", "--user", "stranger")).Error().NotTo(HaveOccurred())

	as := func(user string, args ...string) string {
		out, _ := exec.Command("kubectl", append(args, "--namespace", s.Name, "--as", user)...).CombinedOutput()
		return string(out)
	}
	Eventually(as).WithArguments("viewer", "belay", "logs", "a").Should(ContainSubstring("A private thought."))
	for _, args := range [][]string{{"belay", "logs", "a"}, {"create", "token", protocol.Reader, "--audience", protocol.ReaderAudience}} {
		Expect(as("stranger", args...)).To(And(ContainSubstring(`"stranger" cannot`), Not(ContainSubstring("private"))))
	}
	By("asking with a token of the stranger's own namespace")
	Expect(elsewhere.History(scope)).Error().To(MatchError(ContainSubstring("could not find")))
})

var _ = It("Keys and Secret values appear in no status, Event, log, journal or prompt", func(ctx context.Context) {
	secrets := []string{harness.Key, "variable-5d1f8a3c", "whole-9b7e2c64", "mounted-41c6d0f7"}
	const leak = "echo $ONE $TWO; cat /etc/tenant/three"
	gate := scripted.NewGate()
	s := cluster.Space(scripted.Route(
		scripted.When("Be refused.", scripted.Fail(401, "Incorrect API key provided: "+harness.Key).Behind(gate)),
		scripted.When("Leak.", bash(leak+"; exit 1"), scripted.Use("Bash", scripted.Args{"command": leak, "run_in_background": true}),
			scripted.Say("Waiting."), scripted.Say("Done.").Behind(gate))))
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: tenant}, stringData: {one: %s, TWO: %s, three: %s}}`, secrets[1], secrets[2], secrets[3]))
	const given = "env: [{name: ONE, valueFrom: {secretKeyRef: {name: tenant, key: one}}}], envFrom: [{secretRef: {name: tenant}}], mounts: [{path: /etc/tenant, secret: tenant}]"
	s.ApplyWorkflow(`
agents:
- {name: shell, tools: [Bash], ` + given + `}
- {name: program, command: [bash, -c, "{ ` + leak + `; } | tee /dev/stderr; exit $(grep -c Fail)"], ` + given + `}
tasks:
- {name: leak, agent: shell, description: Leak.}
- {name: print, agent: program, description: Print.}
- {name: fail, agent: program, description: Fail.}
- {name: refused, agent: shell, description: Be refused., blockedBy: [print]}`)
	s.AwaitTask("wf-print", v1alpha1.Completed)
	s.AwaitTask("wf-fail", v1alpha1.Failed)
	Eventually(func() []*scripted.Request { return s.Requests("Leak.") }).Should(ContainElement(HaveField("Last().Text", ContainSubstring("exit code: 0"))))

	seen := map[string]string{}
	readLogs := func(pods []corev1.Pod) {
		for _, pod := range pods {
			log, _ := s.Clientset.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(ctx) // an idle one may have gone
			seen["the logs of "+pod.Labels[v1alpha1.LabelRole]+" Pods"] += string(log)
		}
	}
	readLogs(s.Pods())
	gate.Open()
	workflow := s.AwaitWorkflow("wf", v1alpha1.Failed)
	Eventually(s.Reasons("wf")).Should(ContainElement("Failed"))
	readLogs(s.Managers())
	objects, err := kubectl(s, "get", "belay,events,pods,jobs", "--output", "json")
	Expect(err).NotTo(HaveOccurred())
	history, err := s.History(workflow.UID)
	Expect(err).NotTo(HaveOccurred())
	journal, err := json.Marshal(history)
	Expect(err).NotTo(HaveOccurred())
	seen["objects"], seen["the journal"] = objects, string(journal)
	for _, call := range s.Model.Calls() {
		seen["prompts"] += string(call.Body)
	}

	Expect(seen).To(And(HaveKeyWithValue("objects", ContainSubstring("Incorrect API key provided")), HaveKeyWithValue("the logs of runner Pods", ContainSubstring("task started")),
		HaveKeyWithValue("prompts", MatchRegexp("(?i)redacted")), HaveKeyWithValue("the journal", MatchRegexp("(?i)redacted"))))
	for where, text := range seen {
		for _, secret := range secrets {
			Expect(strings.Contains(text, secret)).To(BeFalse(), "%s is in %s", secret, where)
		}
	}
})

var _ = It("A noisy workflow does not starve one that shares its limit", func() {
	const crowd = 64
	noisy, quiet := cluster.Space(scripted.Turns(scripted.Reply{Text: "Done.", Delay: time.Second})), cluster.Space(nil)
	for _, s := range []*harness.Space{noisy, quiet} {
		s.SetModel("default", noisy.Model, scripted.Anthropic, "limits: {concurrency: 1}")
	}
	var tasks []string
	for i := range crowd {
		tasks = append(tasks, fmt.Sprintf("{name: t%d, description: Shout.}", i))
	}
	noisy.ApplyWorkflow(fmt.Sprintf("parallelism: %d\nagents: [{name: a, tasksPerPod: %[1]d}]\ntasks: [%s]", crowd, strings.Join(tasks, ", ")))
	Eventually(noisy.Model.Count).Should(BeNumerically(">", 1))

	quiet.Apply("{kind: AgentTask, metadata: {name: a}, spec: {description: Whisper., agent: {}}}")
	quiet.AwaitTask("a", v1alpha1.Completed)
	Expect(len(noisy.Requests("Shout."))).To(BeNumerically("<", crowd/2), "it went ahead of calls that were queued before it")
	Expect(noisy.Model.PeakConcurrency()).To(Equal(1))
})
