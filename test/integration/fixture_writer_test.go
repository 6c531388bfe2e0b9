package integration

import (
	"bytes"
	"context"
	"database/sql"
	"flag"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/minio/minio-go/v7"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var newFixture = flag.String("write-fixture", "", "the folder in test/fixtures to write from a run of this version")

// fixtureKinds are the kinds that a fixture stores, with their folders in etcd.
var fixtureKinds = []struct{ apiVersion, kind, folder string }{
	{"belay.dev/v1alpha1", "AgentWorkflow", "belay.dev/agentworkflows"},
	{"belay.dev/v1alpha1", "AgentTask", "belay.dev/agenttasks"},
	{"belay.dev/v1alpha1", "BackgroundJob", "belay.dev/backgroundjobs"},
	{"belay.dev/v1alpha1", "AgentModel", "belay.dev/agentmodels"},
	{"v1", "PersistentVolumeClaim", "persistentvolumeclaims"},
	{"batch/v1", "Job", "jobs"},
	{"v1", "Pod", "pods"},
}

// halfWay has the phase of every task at the moment when a fixture is written.
var halfWay = map[string]v1alpha1.Phase{
	"wf-plan": v1alpha1.Completed, "wf-1": v1alpha1.Completed, "wf-2": v1alpha1.Completed,
	"wf-research": v1alpha1.Completed, "wf-count": v1alpha1.Completed,
	"wf-write": v1alpha1.Completed, "wf-write-r2": v1alpha1.Completed, "wf-write-r3": v1alpha1.Completed,
	"wf-review": v1alpha1.Cancelled, "wf-review-r2": v1alpha1.Completed, "wf-review-r3": v1alpha1.Completed,
	"wf-build": v1alpha1.Running, "wf-talk": v1alpha1.Running, "wf-ask": v1alpha1.WaitingInput,
	"wf-flaky": v1alpha1.Pending, "wf-sum": v1alpha1.Blocked,
	"note": v1alpha1.Completed, "after": v1alpha1.Blocked,
	"failed-first": v1alpha1.Completed, "failed-last": v1alpha1.Failed,
	"cancelled-gate": v1alpha1.Cancelled, "cancelled-next": v1alpha1.Cancelled,
}

// jobProcess is the key of the process that runs a fixture's job. The tests play that process, since it has to
// outlive the run that writes the fixture.
const jobProcess = "the-fixtures-job"

func succeeded[T any](v T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return v
}

func runs(command string) scripted.Reply {
	return scripted.Use("Bash", scripted.Args{"command": command})
}

// inSequence goes by calls and not by turns, which errors and compactions do not advance.
func inSequence(text string, replies ...scripted.Reply) scripted.Case {
	return scripted.Case{Match: []string{text}, Script: scripted.Sequence(replies...)}
}

// firstHalf is the model until a fixture is written. It holds a turn of "write" and one of "talk" behind the gates.
func firstHalf(writing, talking *scripted.Gate) scripted.Script {
	length := scripted.Use("mcp__facts__length", nil)
	finish := func(output scripted.Args) scripted.Reply {
		return scripted.Use("Finish", scripted.Args{"output": output})
	}
	create := func(part string) scripted.Reply {
		return scripted.Use("TaskCreate", scripted.Args{"subject": part, "description": part})
	}
	tasks := scripted.Route(
		scripted.When("Note.", scripted.Say("noted")),
		scripted.When("Last.", scripted.Use("Glob", scripted.Args{"pattern": "*"}), scripted.Fail(400, "not today")),
		scripted.When("First.", scripted.Say("the first")),
		scripted.When("Try.", scripted.Fail(500, "not yet")),
		scripted.When("Ask.", scripted.Use("AskUser", scripted.Args{"question": "Which year?"})),
		inSequence("Talk.", runs("seq 700"), runs("echo the first words"),
			scripted.Fail(400, "Your input exceeds the context window of this model."), length.Behind(talking)),
		scripted.When("Build.", scripted.Use("Bash", scripted.Args{"command": "make", "run_in_background": true}),
			scripted.Say("waiting")),
		scripted.When("Too short.", runs("echo mended >>text"), scripted.Say("mended")),
		scripted.When("Write.", runs("echo title >>text"), runs("echo draft >>text").Behind(writing),
			scripted.Say("drafted")),
		inSequence("Research.", scripted.Fail(529, "Overloaded"), scripted.Reply{Text: "Well,", CutOff: true}, length,
			finish(scripted.Args{"metres": "sixty"}), finish(scripted.Args{"metres": 60})),
		scripted.When("Plan.", create("Knots."), create("Anchors."),
			scripted.Use("TaskUpdate", scripted.Args{"taskId": "2", "addBlockedBy": []string{"1"}}),
			scripted.Say("planned")),
		scripted.When("Anchors.", scripted.Say("two anchors")),
		scripted.When("Knots.", scripted.Say("three knots")))
	return func(r *scripted.Request) scripted.Reply {
		if r.MaxTokens == 4000 { // Only the call for a summary has this cap.
			return scripted.Say("So far, so good.")
		}
		return tasks(r)
	}
}

// startJob plays the process of a job that has printed a line and goes on running.
func startJob(pod *corev1.Pod, gateway *protocol.Client, _ func()) bool {
	if pod.Labels[protocol.LabelJob] == "" {
		return true
	}
	ctx := context.Background()
	setPhase(pod, corev1.PodRunning)
	succeeded(gateway.BeginJob(ctx, protocol.JobBegin{Key: jobProcess}))
	Expect(gateway.ReportJob(ctx, protocol.JobReport{Key: jobProcess, Output: "compiling\n"})).To(Succeed())
	return false
}

func setPhase(pod *corev1.Pod, phase corev1.PodPhase) {
	GinkgoHelper()
	unchanged := client.MergeFrom(pod.DeepCopy())
	pod.Status.Phase = phase
	Expect(local.Client.Status().Patch(context.Background(), pod, unchanged)).To(Succeed())
}

func fixtureWork() string { return string(succeeded(os.ReadFile("testdata/fixture.yaml"))) }

func answerTask(s *harness.Space, task, answer string) {
	GinkgoHelper()
	s.Patch(s.AwaitTask(task, v1alpha1.WaitingInput), "spec: {answer: "+answer+"}")
}

// runHalfWay returns once nothing more happens by itself.
func runHalfWay() *harness.Space {
	writing, talking := scripted.NewGate(), scripted.NewGate()
	s := local.Space(firstHalf(writing, talking))
	DeferCleanup(talking.Open)
	local.Kubelet.SetHook(s.Name, startJob)
	local.RunJobs(s)
	s.Apply(fixtureWork())

	By("losing a runner")
	Eventually(writing.Reached).Should(Equal(1))
	s.DeletePod(s.Owner("wf-write"))
	Eventually(s.Reasons("wf-write")).Should(ContainElement("Resumed"))
	writing.Open()

	By("rewinding")
	s.AwaitTask("wf-review", v1alpha1.WaitingInput)
	Expect(s.Ask("wf", v1alpha1.ActionRewind, "nothing", 0)).NotTo(BeEmpty())
	Expect(s.Ask("wf", v1alpha1.ActionRewind, "write", 2)).To(BeEmpty())

	By("sending the work back once")
	answerTask(s, "wf-review-r2", `{outcome: rejected, text: "Too short."}`)
	answerTask(s, "wf-review-r3", "{outcome: approved}")

	By("cancelling a workflow")
	s.AwaitTask("cancelled-gate", v1alpha1.WaitingInput)
	s.Patch(s.Workflow("cancelled"), "spec: {cancel: true}")

	Eventually(talking.Reached).Should(Equal(1))
	Eventually(s.Phases).Should(Equal(halfWay))
	Eventually(s.Jobs).Should(HaveExactElements(HaveField("Status.Output", "compiling\n")))
	Eventually(func() int64 { return s.Task("wf-build").Status.Usage.Calls }).Should(BeEquivalentTo(2))
	Eventually(func() string { return s.Task("wf-flaky").Status.Message }).Should(ContainSubstring("not yet"))
	return s
}

// fixtureObjects leaves out the runner Pods that have no task.
func fixtureObjects(s *harness.Space) (objects []*unstructured.Unstructured) {
	busy := map[string]bool{}
	for _, task := range harness.List(s, &v1alpha1.AgentTaskList{}).Items {
		if task.Status.Phase == v1alpha1.Running {
			busy[task.Status.Owner] = true
		}
	}
	for _, kind := range fixtureKinds {
		list := &unstructured.UnstructuredList{}
		list.SetAPIVersion(kind.apiVersion)
		list.SetKind(kind.kind + "List")
		for _, object := range harness.List(s, list).Items {
			if kind.kind == "Pod" && object.GetLabels()[protocol.LabelJob] == "" && !busy[object.GetName()] {
				continue
			}
			object.SetManagedFields(nil)
			object.SetResourceVersion("")
			objects = append(objects, &object)
		}
	}
	return objects
}

// volumesOf returns the folder that has a folder for each of a namespace's claims.
func volumesOf(s *harness.Space) string { return filepath.Dir(local.Kubelet.Workspace(s.Name, "")) }

func tar(args ...string) {
	GinkgoHelper()
	out, err := exec.Command("tar", args...).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", out)
}

func writeFixture(ctx context.Context) {
	address, s3 := harness.StartS3()
	bucket := succeeded(archiveAt(address.String() + "/" + harness.S3Bucket))
	local.Restart(func() {
		local.JournalDir = GinkgoT().TempDir()
		local.Configure = func(o *manager.Options) { o.Archive = bucket }
	})
	s := runHalfWay()
	printed := printedOf(s)
	for _, ended := range []client.Object{s.Workflow("failed"), s.Task("note")} {
		Eventually(local.Journal.Copy).WithArguments(ctx, string(ended.GetUID())).Should(HaveField("Away", true))
	}

	dir := harness.Root("test/fixtures/" + *newFixture)
	Expect(os.RemoveAll(dir)).To(Succeed())
	Expect(os.Mkdir(dir, 0o750)).To(Succeed())
	write := func(name string, content []byte) {
		Expect(os.WriteFile(filepath.Join(dir, name), content, 0o600)).To(Succeed())
	}
	write("printed.jsonl", printed.encode())
	write("objects.yaml", succeeded(yaml.Marshal(fixtureObjects(s))))

	var backup bytes.Buffer
	Expect(local.Journal.Backup(ctx, &backup)).To(Succeed())
	write("backup.jsonl.gz", backup.Bytes())
	db := succeeded(sql.Open("sqlite", filepath.Join(local.JournalDir, "journal.db")))
	defer db.Close()
	succeeded(db.ExecContext(ctx, "VACUUM INTO $1", filepath.Join(dir, "journal.db")))

	ofNamespace := minio.ListObjectsOptions{Prefix: s.Name, Recursive: true}
	for object := range s3.ListObjects(ctx, harness.S3Bucket, ofNamespace) {
		Expect(object.Err).NotTo(HaveOccurred())
		file := filepath.Join(dir, "archive", object.Key)
		Expect(s3.FGetObject(ctx, harness.S3Bucket, object.Key, file, minio.GetObjectOptions{})).To(Succeed())
	}
	tar("-czf", filepath.Join(dir, "volumes.tar.gz"), "--owner=0", "--group=0", "-C", volumesOf(s), ".")
}

var _ = Describe("A new fixture", func() {
	if *newFixture != "" {
		It("is written", writeFixture)
	}
})
