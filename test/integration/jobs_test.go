package integration

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/agent-runner/job"
	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/jobplan"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
)

var _ = Describe("A background job", Label("race"), func() {
	// The spec plays the part of each Pod, with the client that the Pod would have.
	type jobPod struct {
		*corev1.Pod
		gateway *protocol.Client
	}
	var (
		s             *harness.Space
		dir           string
		runners, jobs chan jobPod
	)
	BeforeEach(func() {
		s, dir = local.Space(done), GinkgoT().TempDir()
		byRole := map[string]chan jobPod{pods.RoleRunner: make(chan jobPod, 16), pods.RoleJob: make(chan jobPod, 16)}
		runners, jobs = byRole[pods.RoleRunner], byRole[pods.RoleJob]
		local.Kubelet.SetHook(s.Name, func(pod *corev1.Pod, gateway *protocol.Client, _ func()) bool {
			byRole[pod.Labels[v1alpha1.LabelRole]] <- jobPod{pod, gateway}
			return false
		})
		local.RunJobs(s)
	})
	next := func(from chan jobPod) (pod jobPod) {
		GinkgoHelper()
		Eventually(from).Should(Receive(&pod))
		return pod
	}
	run := func(ctx context.Context, pod jobPod) error {
		return job.Run(ctx, job.Config{Client: pod.gateway, Workspace: dir, Env: []string{"PATH=/usr/bin:/bin"}, Log: io.Discard})
	}
	start := func(ctx context.Context, pod jobPod) chan error {
		ended := make(chan error, 1)
		go func() { ended <- run(ctx, pod) }()
		return ended
	}
	apply := func(command string) {
		s.Apply(`{kind: BackgroundJob, metadata: {name: j}, spec: {command: '` + command + `'}}`)
	}

	It("is run by one process only, whatever Kubernetes starts", func(ctx context.Context) {
		apply(`echo ran >>runs; until [ -e go ]; do sleep 0.02; done; cat runs`)
		first := next(jobs)
		ended := start(ctx, first)
		s.AwaitJob("j", v1alpha1.Running)
		Expect(s.Client.Create(ctx, &corev1.Pod{Spec: first.Spec,
			Namespace: s.Name, Name: "second", Labels: first.Labels, OwnerReferences: first.OwnerReferences})).To(Succeed())
		for _, pod := range []jobPod{first, next(jobs)} {
			Expect(run(ctx, pod)).To(MatchError(ContainSubstring("runs nothing")))
			Expect(pod.gateway.ReportJob(ctx, protocol.JobReport{Key: "guess", Over: true, ExitCode: new(int32(0))})).NotTo(Succeed())
		}
		Expect(os.WriteFile(filepath.Join(dir, "go"), nil, 0o600)).To(Succeed())
		Eventually(ended).Should(Receive(Succeed()))
		Expect(s.AwaitJob("j", v1alpha1.Completed).Status.Output).To(Equal("ran\n"))
	})

	It("keeps its result while the manager is away, and has one Event for each transition", func(ctx context.Context) {
		apply(`until [ -e go ]; do sleep 0.02; done; seq 100000; touch over`)
		ended := start(ctx, next(jobs))
		s.AwaitJob("j", v1alpha1.Running)
		DeferCleanup(local.StartManager)
		local.StopManager()
		Expect(os.WriteFile(filepath.Join(dir, "go"), nil, 0o600)).To(Succeed())
		Eventually(dir + "/over").Should(BeAnExistingFile())
		local.StartManager()
		Eventually(ended).Should(Receive(Succeed()))
		object := s.AwaitJob("j", v1alpha1.Completed)
		Expect(object.Status.Output).To(And(HaveLen(2048), HaveSuffix("\n100000\n")))
		Eventually(s.Reasons("j")).Should(Equal([]string{"Running", "Completed"}))

		records, err := local.Journal.History(ctx, journal.Query{Scope: string(object.UID), Kind: protocol.RecordOutput})
		Expect(err).NotTo(HaveOccurred())
		Expect(records).To(ConsistOf(HaveField("Data", ContainSubstring("[the first 326751 bytes are left out]"))))
		Expect(s.Client.Delete(ctx, object)).To(Succeed())
		Eventually(func() error { _, err := local.Journal.Scope(ctx, string(object.UID)); return err }).Should(MatchError(journal.ErrNotFound))
	})

	It("takes a result that an outage has held up until after its timeout", func(ctx context.Context) {
		s.Apply(`{kind: BackgroundJob, metadata: {name: j}, spec: {command: "true", timeout: 3s}}`)
		pod := next(jobs)
		Expect(pod.gateway.BeginJob(ctx, protocol.JobBegin{Key: "k"})).To(HaveField("Command", "true"))
		uid := s.AwaitJob("j", v1alpha1.Running).UID
		Eventually(local.Journal.JobOf).WithArguments(ctx, s.Name, uid).Should(HaveField("Stop.Reason", "Timeout"))
		Consistently(s.Pods).Should(HaveExactElements(HaveField("DeletionTimestamp", BeNil())))
		Expect(pod.gateway.ReportJob(ctx, protocol.JobReport{Key: "k", Over: true, ExitCode: new(int32(0)), Output: "built"})).To(Succeed())
		Expect(s.AwaitJob("j", v1alpha1.Completed).Status.Output).To(Equal("built"))
	})

	It("is not run again when the journal has lost it", func(ctx context.Context) {
		apply(`true`)
		next(jobs)
		Expect(local.Journal.Delete(ctx, string(s.AwaitJob("j", v1alpha1.Pending).UID))).To(Succeed())
		Expect(s.AwaitJob("j", v1alpha1.Failed).Status.Reason).To(Equal("JournalLost"))
		Eventually(s.Pods).Should(BeEmpty())
	})

	It("waits for its claim, and can be cancelled but not changed", func() {
		const waiting = `{kind: BackgroundJob, metadata: {name: j}, spec: {command: "true", workspaceClaimName: files`
		s.Apply(waiting + `}}`)
		Eventually(func() string { return s.Job("j").Status.Message }).Should(ContainSubstring(`"files" not found`))
		Expect(s.TryApply(waiting + `, timeout: 1s}}`)).To(MatchError(ContainSubstring("set cancel")))
		s.Apply(waiting + `, cancel: true}}`)
		s.AwaitJob("j", v1alpha1.Cancelled)
	})

	Context("of an agent", func() {
		lease := func(ctx context.Context, agent string) protocol.Session {
			s.Apply(lone("a", "description: Work., agent: {"+agent+"}"))
			gateway := next(runners).gateway
			var leases protocol.Leases
			Eventually(func() (held []string, err error) { leases, err = gateway.Sync(ctx, nil); return leases.Held, err }).Should(HaveLen(1))
			return protocol.Session{Client: gateway, Lease: leases.Held[0]}
		}
		first, second := protocol.StartJob{ID: "bg_0001", Command: "echo started; sleep 600"}, protocol.StartJob{ID: "bg_0002", Command: "true"}

		It("needs Bash", func(ctx context.Context) {
			Expect(lease(ctx, "").StartJob(ctx, first)).To(MatchError(ContainSubstring("Bash")))
		})

		It("has the agent's settings, counts against its cap, and stays ended once deleted", func(ctx context.Context) {
			session := lease(ctx, "tools: [Bash], maxBackgroundJobs: 1, image: node")
			Expect(session.StartJob(ctx, first)).To(Succeed())
			Expect(session.StartJob(ctx, first)).To(Succeed())
			Expect(session.StartJob(ctx, second)).To(MatchError(ContainSubstring("its limit")))
			pod := next(jobs)
			Expect(pod.Spec.Containers[0].Image).To(Equal("node"))
			Expect(pod.Spec.Volumes).To(ContainElement(HaveField("PersistentVolumeClaim", Not(BeNil()))))
			start(ctx, pod)
			query := protocol.JobQuery{IDs: []string{first.ID}}
			Eventually(session.Jobs).WithArguments(ctx, query).Should(ConsistOf(And(HaveField("Phase", "Running"), HaveField("Output", "started\n"))))

			Expect(s.Client.Delete(ctx, &s.Jobs()[0])).To(Succeed())
			Eventually(session.Jobs).WithArguments(ctx, query).Should(ConsistOf(And(HaveField("Ended", true), HaveField("Message", HaveSuffix("was deleted")))))
			Expect(session.StartJob(ctx, first)).To(Succeed())
			Expect(s.Jobs()).To(BeEmpty())
			Expect(session.StartJob(ctx, second)).To(Succeed())
		})

		It("waits for its object through an outage of the API server, but not for ever", func(ctx context.Context) {
			session, task := lease(ctx, "tools: [Bash]"), s.AwaitTask("a", v1alpha1.Running)
			held, err := local.Journal.Lease(ctx, session.Lease, string(harness.Get(s, task.Status.Owner, &corev1.Pod{}).UID))
			Expect(err).NotTo(HaveOccurred())
			for id, age := range map[string]time.Duration{first.ID: 5 * time.Minute, second.ID: 11 * time.Minute} {
				Expect(local.Journal.AddAgentJob(ctx, held, journal.Job{Run: held.Run, ID: id, Scope: held.Scope,
					Owner: held.Assignment.Object, Object: journal.Object{Kind: v1alpha1.KindJob, Namespace: s.Name, Name: id},
					Command: "true"}, jobplan.Create{Timeout: time.Hour}, time.Now().Add(-age), 2)).Error().NotTo(HaveOccurred())
			}
			Eventually(session.Jobs).WithArguments(ctx, protocol.JobQuery{IDs: []string{second.ID}}).Should(
				ConsistOf(And(HaveField("Phase", "Failed"), HaveField("Message", ContainSubstring("could not be created")))))
			Consistently(session.Jobs).WithArguments(ctx, protocol.JobQuery{IDs: []string{first.ID}}).Should(ConsistOf(HaveField("Phase", "Pending")))
		})

		DescribeTable("is stopped with its task", func(ctx context.Context, end func(context.Context, protocol.Session), why string) {
			session := lease(ctx, "tools: [Bash]")
			Expect(session.StartJob(ctx, first)).To(Succeed())
			Expect(next(jobs).gateway.BeginJob(ctx, protocol.JobBegin{Key: "k"})).To(HaveField("Command", first.Command))
			end(ctx, session)
			Expect(s.AwaitJob(s.Jobs()[0].Name, v1alpha1.Cancelled).Status.Message).To(ContainSubstring(why))
		},
			Entry("suspended", func(context.Context, protocol.Session) { s.Patch(s.Task("a"), `spec: {suspend: true}`) }, "is Suspended"),
			Entry("on another attempt", func(ctx context.Context, session protocol.Session) {
				s.Patch(s.Task("a"), `spec: {retries: 1, retryBackoff: 1ms}`)
				s.AwaitTask("a", v1alpha1.Running)
				Expect(session.Ask(ctx, protocol.Request{Key: protocol.KeyEnd, Fail: &protocol.Fail{Reason: "Broken"}})).Error().NotTo(HaveOccurred())
			}, "another attempt"),
		)
	})
})
