package integration

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/manager/archive"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/postgres"
	"belay.dev/belay/test/scripted"
)

// secondHalf is the model after the upgrade. It holds "talk" behind the gate.
func secondHalf(talking *scripted.Gate) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		switch task := describedAs(r); {
		case task == "Talk." && r.Result() != "60 metres":
			return scripted.Use("mcp__facts__length", nil).Behind(talking)
		case task == "Write." && r.Turn() == 2:
			return runs("cat text")
		case task == "Plan." && r.Turn() == 1:
			return scripted.Use("TaskList", nil)
		default:
			return scripted.Say("did " + strings.ToLower(task))
		}
	}
}

var taskDescription = regexp.MustCompile(`<task_description[^>]*>\n(.*)`)

func describedAs(r *scripted.Request) string {
	return taskDescription.FindStringSubmatch(r.Prompt())[1]
}

// upgraded is a fixture that this version's manager and runners have taken over.
type upgraded struct {
	*harness.Space
	fixture *fixture
	clock   *hastyClock
	talking *scripted.Gate
	// job is the client of the job's process, and release is $RELEASE in the newest Pod that has one.
	job     atomic.Pointer[protocol.Client]
	release atomic.Pointer[string]
	// counted is how many model calls newCalls has returned.
	counted int
}

func upgrade(ctx context.Context, f *fixture, bucket *archive.Bucket, open func() *journal.Journal) *upgraded {
	u := &upgraded{fixture: f, clock: f.clock(), talking: scripted.NewGate()}
	u.Space = f.space(ctx, secondHalf(u.talking))
	f.putVolumes(u.Space)
	local.Kubelet.SetHook(u.Name, u.startPod)
	local.Restart(func() {
		Expect(open().Close()).To(Succeed())
		f.putObjects(ctx, u.Space)
		local.Configure = func(o *manager.Options) { o.Archive, o.Clock = bucket, u.clock }
	})
	DeferCleanup(deleteWork, u.Space)
	DeferCleanup(u.talking.Open)
	return u
}

func (u *upgraded) startPod(pod *corev1.Pod, gateway *protocol.Client, _ func()) bool {
	if pod.Labels[protocol.LabelJob] != "" {
		u.job.Store(gateway)
		return false
	}
	for _, variable := range pod.Spec.Containers[0].Env {
		if variable.Name == "RELEASE" {
			u.release.Store(&variable.Value)
		}
	}
	return true
}

// newCalls returns the model's requests since it was last asked, by the description of their task.
func (u *upgraded) newCalls() map[string][]*scripted.Request {
	calls := map[string][]*scripted.Request{}
	for _, call := range u.Model.Calls()[u.counted:] {
		task := describedAs(call.Request)
		calls[task] = append(calls[task], call.Request)
		u.counted++
	}
	return calls
}

// awaitRound waits until a lone task has completed a round.
func (u *upgraded) awaitRound(task string, round int32) {
	GinkgoHelper()
	status := func() v1alpha1.AgentTaskStatus { return u.Task(task).Status }
	Eventually(status).Should(And(HaveField("Round", round), HaveField("Phase", v1alpha1.Completed)))
}

// plugin returns what a command of the plugin prints, which must succeed.
func (u *upgraded) plugin(ctx context.Context, args ...string) string {
	GinkgoHelper()
	code, printed := runPlugin(ctx, u.Space, "", args...)
	Expect(code).To(BeZero(), printed)
	return printed
}

// copied returns the content of a file that the plugin has copied out.
func (u *upgraded) copied(ctx context.Context, source string, flags ...string) string {
	GinkgoHelper()
	file := filepath.Join(GinkgoT().TempDir(), "copy")
	u.plugin(ctx, append([]string{"cp", source, file}, flags...)...)
	return string(succeeded(os.ReadFile(file)))
}

// expectSameStory compares what the plugin prints now with what the fixture's own plugin did. Work that goes on
// adds to the end.
func (u *upgraded) expectSameStory() {
	GinkgoHelper()
	now := printedOf(u.Space)
	for command, then := range readPrinted(u.fixture.dir) {
		Expect(len(now[command])).To(BeNumerically(">=", len(then)), command)
		for i := range then {
			Expect(now[command][i]).To(MatchJSON(then[i]), "%s, value %d", command, i)
		}
	}
}

// describeUpgrade has the specs that every fixture must pass. Each goes on from the one before.
func describeUpgrade(start func(context.Context) *upgraded) {
	var u *upgraded
	BeforeAll(func(ctx context.Context) { u = start(ctx) })
	JustAfterEach(func() {
		if CurrentSpecReport().Failed() && u != nil {
			GinkgoWriter.Print(u.Dump())
		}
	})

	It("tells the same story in history and logs, of archived work too", func() {
		Eventually(u.talking.Reached).Should(Equal(1))
		u.expectSameStory()
		Expect(u.Phases()).To(Equal(halfWay))
	})

	It("copies a file out before any task has saved it again", func(ctx context.Context) {
		Expect(u.copied(ctx, "wf:text")).To(Equal("title\ndraft\nmended\n"))
	})

	It("goes on with a compacted conversation, on its lease and with its MCP server", func() {
		u.talking.Open()
		status := u.AwaitTask("wf-talk", v1alpha1.Completed).Status
		Expect(status.RunID).To(Equal(u.fixture.tasks()["wf-talk"].Status.RunID))
		Expect(u.Reasons("wf-talk")()).NotTo(ContainElement("RunnerLost"))
		Expect(u.newCalls()).To(And(HaveLen(1), HaveKeyWithValue("Talk.", HaveExactElements(
			And(HaveField("Prompt()", ContainSubstring("So far, so good.")),
				HaveField("Result()", "the first words\n")),
			HaveField("Result()", "60 metres")))))
	})

	It("has the files of earlier rounds in the store by then", func(ctx context.Context) {
		Expect(u.copied(ctx, "wf:text", "--from", "store")).To(Equal("title\ndraft\nmended\n"))
		Expect(u.copied(ctx, "wf-write-r2:text")).To(Equal("title\ndraft\n"))
		Expect(u.plugin(ctx, "ls", "wf-write-r2")).To(MatchRegexp(` 12 .* text\n$`))
		Expect(u.plugin(ctx, "diff", "wf/write")).To(HaveSuffix("@@ -1,2 +1,3 @@\n title\n draft\n+mended\n"))
	})

	It("takes the result of a job that ran through the upgrade", func(ctx context.Context) {
		Expect(u.Jobs()).To(HaveExactElements(HaveField("Status.Phase", v1alpha1.Running)))
		Eventually(u.job.Load).ShouldNot(BeNil())
		end := protocol.JobReport{Key: jobProcess, Output: "compiling\nlinked\n", Over: true, ExitCode: new(int32(0))}
		Expect(u.job.Load().ReportJob(ctx, end)).To(Succeed())
		pods := harness.List(u.Space, &corev1.PodList{}, client.HasLabels{protocol.LabelJob})
		setPhase(&pods.Items[0], corev1.PodSucceeded)
		u.AwaitTask("wf-build", v1alpha1.Completed)
		Eventually(u.Jobs).Should(HaveExactElements(HaveField("Status.Phase", v1alpha1.Completed)))
		Expect(u.newCalls()).To(And(HaveLen(1), HaveKeyWithValue("Build.", HaveExactElements(
			And(HaveField("Turn()", 2), HaveField("Last().Text", ContainSubstring("linked")))))))
	})

	It("takes the answer to an open question", func() {
		Expect(u.Task("wf-ask").Status.Question).To(Equal(&v1alpha1.Question{ID: 1, Text: "Which year?"}))
		answerTask(u.Space, "wf-ask", `{question: 1, text: "1953"}`)
		u.AwaitTask("wf-ask", v1alpha1.Completed)
		Expect(u.newCalls()).To(And(HaveLen(1), HaveKeyWithValue("Ask.", HaveExactElements(
			HaveField("Result()", ContainSubstring("1953"))))))
	})

	It("waits out a back-off, and ends under the next manager with nothing run again", func() {
		Expect(u.Task("wf-flaky").Status).To(And(
			HaveField("Phase", v1alpha1.Pending), HaveField("Message", ContainSubstring("not yet"))))
		// A manager that is restarted reads the records of both versions, and looks at the clock again.
		local.StopManager()
		u.clock.skip(10 * time.Minute)
		local.StartManager()
		u.AwaitWorkflow("wf", v1alpha1.Completed)
		u.awaitRound("after", 1)
		Expect(u.Task("wf-flaky").Status.Attempt).To(BeEquivalentTo(2))
		Expect(u.newCalls()).To(And(HaveLen(3), HaveEach(HaveLen(1)), HaveKey("Try."), HaveKey("Sum."),
			HaveKeyWithValue("Follow.", HaveEach(HaveField("Prompt()", ContainSubstring("did sum."))))))
		Expect(u.Phases()).To(HaveLen(len(halfWay)))
		for name, then := range u.fixture.tasks() {
			if then.Status.Phase.Ended() {
				Expect(u.Task(name).Status).To(BeComparableTo(then.Status), name)
			}
		}
		u.expectSameStory()
	})

	It("reruns only what an edit changes, though the edit quotes a fraction that was stored bare", func() {
		u.Apply(strings.Replace(fixtureWork(), "Sum.", "Sum again.", 1))
		u.AwaitTask("wf-sum-r2", v1alpha1.Completed)
		u.awaitRound("after", 2)
		Expect(u.Phases()).To(HaveLen(len(halfWay) + 1))
		Expect(u.newCalls()).To(And(HaveLen(2), HaveKey("Sum again."), HaveKey("Follow.")))
	})

	It("retries an archived workflow from the turn that failed, and a cancelled one", func() {
		Expect(u.Ask("failed", v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		u.AwaitTask("failed-last-r2", v1alpha1.Completed)
		Expect(u.newCalls()).To(And(HaveLen(1), HaveKeyWithValue("Last.", HaveExactElements(HaveField("Turn()", 1)))))

		u.Patch(u.Workflow("cancelled"), "spec: {cancel: null}")
		u.AwaitWorkflow("cancelled", v1alpha1.Cancelled)
		Expect(u.Ask("cancelled", v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		answerTask(u.Space, "cancelled-gate-r2", "{outcome: approved}")
		u.AwaitTask("cancelled-next", v1alpha1.WaitingInput)
	})

	It("rewinds to a turn from before the upgrade, with the files of then", func() {
		u.release.Store(nil)
		Expect(u.Ask("wf", v1alpha1.ActionRewind, "wf-write-r2", 3)).To(BeEmpty())
		u.AwaitTask("wf-review-r4", v1alpha1.WaitingInput)
		Expect(u.newCalls()).To(And(HaveLen(1), HaveKeyWithValue("Write.", HaveExactElements(
			And(HaveField("Turn()", 2), HaveField("Prompt()", Not(ContainSubstring("Too short.")))),
			HaveField("Result()", "title\ndraft\n")))))
		Expect(u.release.Load()).To(HaveValue(Equal("3.1")))

		answerTask(u.Space, "wf-review-r4", "{outcome: approved}")
		Expect(u.AwaitTask("wf-count-r2", v1alpha1.Completed).Status.Output).To(Equal("2"))
		u.AwaitWorkflow("wf", v1alpha1.Completed)
		u.awaitRound("after", 3)
		Expect(u.newCalls()).To(And(HaveLen(6), HaveKey("Build."), HaveKey("Talk."), HaveKey("Ask."), HaveKey("Try."),
			HaveKey("Sum again."), HaveKey("Follow.")))
	})

	It("rewinds to between two tasks that an agent created before the upgrade", func() {
		Expect(u.Ask("wf", v1alpha1.ActionRewind, "plan", 2)).To(BeEmpty())
		u.AwaitTask("wf-plan-r2", v1alpha1.Completed)
		calls := u.newCalls()
		Expect(calls["Plan."]).To(HaveLen(2))
		Expect(calls["Plan."][1].Result()).To(And(ContainSubstring("Knots."), Not(ContainSubstring("Anchors."))))
		Expect(calls).NotTo(HaveKey("Anchors."))
	})
}

var _ = Describe("After an upgrade,", Ordered, func() {
	var s3 *minio.Client
	var bucket *archive.Bucket
	BeforeAll(func() {
		address, direct := harness.StartS3()
		s3 = direct
		bucket = succeeded(archiveAt(address.String()+"/"+harness.S3Bucket, "AFTER", "24h"))
	})

	for _, file := range succeeded(filepath.Glob(harness.Root("test/fixtures/*/printed.jsonl"))) {
		dir := filepath.Dir(file)
		Context(filepath.Base(dir)+" in SQLite", func() {
			describeUpgrade(func(ctx context.Context) *upgraded {
				f := readFixture(dir)
				f.putArchive(ctx, s3)
				return upgrade(ctx, f, bucket, func() *journal.Journal { return f.fromSQLite(ctx) })
			})
		})
		Context(filepath.Base(dir)+" restored into PostgreSQL", func() {
			describeUpgrade(func(ctx context.Context) *upgraded {
				server := succeeded(postgres.New(ctx))
				DeferCleanup(server.Close)
				f := readFixture(dir)
				f.putArchive(ctx, s3)
				return upgrade(ctx, f, bucket, func() *journal.Journal { return f.fromBackup(ctx, server) })
			})
		})
	}
})
