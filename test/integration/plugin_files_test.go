package integration

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/cli"
	"belay.dev/belay/internal/plugin/storedfiles"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("The plugin's commands for files", func() {
	const workflow = `{apiVersion: belay.dev/v1alpha1, kind: AgentWorkflow, metadata: {name: wf}, spec: {
  workspace: {retention: 1s, exclude: [cache]},
  agents: [
    {name: one, command: [sh, -c, "echo first >>data/list; echo draft >draft; mkdir cache; touch cache/x"]},
    {name: two, command: [sh, -c, "echo second >>data/list; rm draft; cat data/list"]}],
  tasks: [{name: one, agent: one}, {name: two, agent: two, blockedBy: [one]}]}}`
	var (
		s         *harness.Space
		dir, data string
		config    string
	)
	belay := func(ctx context.Context, args ...string) (code int, stdout, stderr string) {
		streams, in, out, errOut := genericiooptions.NewTestIOStreams()
		in.WriteString(workflow)
		code = cli.Run(ctx, append(args, "--namespace", s.Name, "--kubeconfig", config), streams)
		return code, out.String(), errOut.String()
	}
	prints := func(ctx context.Context, args ...string) string {
		GinkgoHelper()
		code, stdout, stderr := belay(ctx, args...)
		Expect(code).To(BeZero(), stderr)
		return stdout
	}
	refuses := func(ctx context.Context, args ...string) string {
		GinkgoHelper()
		code, stdout, stderr := belay(ctx, args...)
		Expect(code).To(Equal(1), stdout)
		return stderr
	}

	BeforeEach(func() {
		s, config, dir = local.Space(done), pluginConfig(), GinkgoT().TempDir()
		data = filepath.Join(dir, "data")
		Expect(os.Mkdir(data, 0o755)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(data, "list"), []byte("given\n"), 0o644)).To(Succeed())
	})

	It("send files, and read each task's from the store once the volume is gone", func(ctx context.Context) {
		Expect(prints(ctx, "run", "-f", "-", "--file", data)).To(Equal("given\nfirst\nsecond\n"))
		Eventually(func() []corev1.PersistentVolumeClaim {
			return harness.List(s, &corev1.PersistentVolumeClaimList{}).Items
		}).Should(Or(BeEmpty(), HaveEach(HaveField("DeletionTimestamp", Not(BeNil())))))

		Expect(prints(ctx, "ls", "-R", "wf")).To(And(
			MatchRegexp(`(?s)cache \(not in the store\)\n.* data/\n-rw-r--r-- +19 .* data/list\n$`),
			Not(ContainSubstring("draft"))))
		Expect(prints(ctx, "ls", "wf/one:draft", "-o", "json")).To(ContainSubstring(`"size": 6`))
		Expect(prints(ctx, "diff", "wf")).To(Equal("diff --git a/data/list b/data/list\n" +
			"--- a/data/list\n+++ b/data/list\n@@ -1 +1,3 @@\n given\n+first\n+second\n"))
		Expect(prints(ctx, "diff", "wf/two", "--name-status")).To(Equal("M\tdata/list\nD\tdraft\n"))

		prints(ctx, "cp", "wf/one:.", dir+"/then")
		Expect(os.ReadFile(dir + "/then/data/list")).To(BeEquivalentTo("given\nfirst\n"))
		prints(ctx, "cp", "wf:/workspace/data/list", dir+"/now")
		Expect(os.ReadFile(dir + "/now")).To(BeEquivalentTo("given\nfirst\nsecond\n"))
		Expect(refuses(ctx, "cp", "wf:draft", dir)).To(ContainSubstring("no such file"))
		Expect(refuses(ctx, "cp", "--from", "store", "wf:cache", dir)).To(ContainSubstring("not in the store"))
		Expect(refuses(ctx, "ls", "wf:../etc")).To(ContainSubstring("outside the workspace"))

		By("not taking the old result for that of other files")
		Expect(os.WriteFile(filepath.Join(data, "more"), nil, 0o644)).To(Succeed())
		Expect(refuses(ctx, "run", "-f", "-", "--file", data)).To(ContainSubstring("workspace.files"))
	})

	It("follow links, and know that the store is behind a job that runs", func(ctx context.Context) {
		job := scripted.Use("Bash", scripted.Args{"command": "sleep 600", "run_in_background": true})
		s = local.Space(scripted.Turns(runs("mkdir out; echo made >out/report; ln -s out latest"), job,
			scripted.Say("Done.").Behind(scripted.NewGate())))
		local.RunJobs(s)
		s.ApplyWorkflow(writing)
		scope := s.Workflow("wf").UID
		Eventually(checkpointsOf).WithArguments(ctx, scope).Should(HaveLen(3))

		code, _, stderr := belay(ctx, "cp", "--from", "store", "wf:latest/report", dir)
		Expect(code).To(BeZero(), stderr)
		Expect(os.ReadFile(dir + "/report")).To(BeEquivalentTo("made\n"))
		Expect(stderr).To(ContainSubstring("a background job may still be changing them"))
	})

	It("turn to the volume if the store cannot be read", func(ctx context.Context) {
		s.ApplyWorkflow("agents: [{name: a, command: [touch, made]}]\ntasks: [{name: a, description: Make.}]")
		scope := s.AwaitWorkflow("wf", v1alpha1.Completed).UID
		Expect(refuses(ctx, "cp", "wf:other", dir)).To(ContainSubstring("--from volume looks on its volume"))
		losePacks(ctx, scope)
		// No Pod for copying can run here, so it is enough that one is asked for.
		s.Patch(harness.Get(s, s.Workflow("wf").Status.Workspace, &corev1.PersistentVolumeClaim{}),
			"metadata: {annotations: {"+v1alpha1.AnnotationRunnerImage+": null}}")
		Expect(refuses(ctx, "cp", "wf:made", dir)).To(ContainSubstring("pass it with --image"))
	})

	It("go on with an upload that was interrupted, for which the workflow has waited", func(ctx context.Context) {
		id := succeeded(storedfiles.Inputs{data}.Identify(ctx))
		s.Apply(strings.Replace(workflow, "workspace: {", "workspace: {files: '"+id+"', ", 1))
		Eventually(s.Task).WithArguments("wf-one").Should(HaveField("Status.Reason", v1alpha1.ReasonPreparingWorkspace))
		Expect(prints(ctx, "run", "-f", "-", "--file", data)).To(Equal("given\nfirst\nsecond\n"))
	})

	It("are refused the token with which a viewer reads the history", func(ctx context.Context) {
		prints(ctx, "run", "-f", "-", "--file", data)
		files := local.GatewayURL + protocol.FilesPath + string(s.Workflow("wf").UID)
		gateway := succeeded(protocol.NewClient(local.GatewayURL, gatewayCA(), "")).Transport
		for path, method := range map[string]string{"": http.MethodGet, "/store/list": http.MethodPost} {
			request := succeeded(http.NewRequestWithContext(ctx, method, files+path, strings.NewReader("0")))
			request.Header.Set(protocol.HeaderToken, s.ReaderToken())
			response, err := gateway.RoundTrip(request)
			Expect(err).NotTo(HaveOccurred())
			Expect(response.Body.Close()).To(Succeed())
			Expect(response).To(HaveHTTPStatus(http.StatusForbidden))
		}
	})
})
