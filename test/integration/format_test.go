package integration

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/statelog"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/postgres"
	"belay.dev/belay/test/scripted"
)

var newFixture = flag.String("write-fixture", "", "the folder in test/fixtures to write from a run of this version")

// The timeout of "talk" runs on while the fixture lies in the repository.
const fixtureWorkflow = `
inputs: {topic: 绳索 🧗}
agents:
- {name: planner, tools: [TaskCreate]}
- {name: worker, tools: [Bash], instructions: Be brief.}
- {name: shipper, tools: [Bash], requireApproval: [Bash]}
tasks:
- {name: plan, agent: planner, description: Plan.}
- {name: write, agent: worker, description: Write., blockedBy: [plan]}
- {name: review, agent: worker, description: Review., blockedBy: [write], outcomes: [good, bad]}
- {name: ship, agent: shipper, description: Ship., blockedBy: [review]}
- {name: talk, agent: worker, description: Talk., blockedBy: [review], timeout: 99999h99999h99999h}
- {name: sum, agent: planner, description: Sum., blockedBy: [ship, talk]}
transitions: [{from: review, event: bad, to: write}]`

// fixtureModel holds the second turn of "talk" behind the gate.
func fixtureModel(gate *scripted.Gate) scripted.Script {
	bash := func(command string) scripted.Reply { return scripted.Use("Bash", scripted.Args{"command": command}) }
	verdict := func(outcome string) scripted.Script {
		return scripted.Always(scripted.Use("Finish", scripted.Args{"outcome": outcome, "output": "It is " + outcome + "."}))
	}
	return scripted.Route(
		scripted.When("Sum.", scripted.Say("summed")),
		scripted.When("Ship.", bash("echo shipped"), scripted.Say("shipped")),
		scripted.When("Talk.", bash("echo the first words"), scripted.Say("talked").Behind(gate)),
		scripted.Case{Match: []string{"Review.", "mended"}, Script: verdict("good")},
		scripted.Case{Match: []string{"Review."}, Script: verdict("bad")},
		scripted.When("It is bad.", scripted.Say("mended")),
		scripted.When("Write.", scripted.Use("Bash", scripted.Args{"command": "echo built", "run_in_background": true}),
			scripted.Use("TaskOutput", scripted.Args{"task_id": "bg_0001"}), scripted.Say("drafted")),
		scripted.When("Plan.", scripted.Use("TaskCreate", scripted.Args{"subject": "Part."}), scripted.Say("planned")),
		scripted.When("Part.", scripted.Say("a part")))
}

var fixturePhases = map[string]v1alpha1.Phase{"wf-plan": v1alpha1.Completed, "wf-1": v1alpha1.Completed,
	"wf-write": v1alpha1.Completed, "wf-write-r2": v1alpha1.Completed, "wf-review": v1alpha1.Completed, "wf-review-r2": v1alpha1.Completed,
	"wf-ship": v1alpha1.WaitingInput, "wf-talk": v1alpha1.Running, "wf-sum": v1alpha1.Blocked}

// fixtureKinds are the kinds that a fixture stores, with their folders in etcd.
var fixtureKinds = [][3]string{
	{"belay.dev/v1alpha1", "AgentWorkflow", "belay.dev/agentworkflows"}, {"belay.dev/v1alpha1", "AgentTask", "belay.dev/agenttasks"},
	{"belay.dev/v1alpha1", "BackgroundJob", "belay.dev/backgroundjobs"}, {"belay.dev/v1alpha1", "AgentModel", "belay.dev/agentmodels"},
	{"v1", "PersistentVolumeClaim", "persistentvolumeclaims"},
}

func succeeded[T any](v T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return v
}

func writeFixture(ctx context.Context) {
	local.Restart(func() { local.JournalDir = GinkgoT().TempDir() })
	gate := scripted.NewGate()
	s := local.Space(fixtureModel(gate))
	DeferCleanup(gate.Open)
	local.RunJobs(s)
	s.ApplyWorkflow(fixtureWorkflow)
	Eventually(gate.Reached).Should(Equal(1))
	Eventually(s.Phases).Should(Equal(fixturePhases))
	Eventually(func() int64 { return s.Workflow("wf").Status.Usage.Calls }).Should(BeEquivalentTo(s.Model.Count() - 1))
	Eventually(s.Jobs).Should(HaveExactElements(HaveField("Status.Phase", v1alpha1.Completed)))

	dir := harness.Root("test/fixtures/" + *newFixture)
	Expect(os.RemoveAll(dir)).To(Succeed())
	Expect(os.Mkdir(dir, 0o750)).To(Succeed())
	var export bytes.Buffer
	Expect(local.Journal.Backup(ctx, &export)).To(Succeed())
	db := succeeded(sql.Open("sqlite", filepath.Join(local.JournalDir, "journal.db")))
	defer db.Close()
	succeeded(db.ExecContext(ctx, "VACUUM INTO $1", filepath.Join(dir, "journal.db")))
	var objects []map[string]any
	for _, kind := range fixtureKinds {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": kind[0], "kind": kind[1] + "List"}}
		for _, object := range harness.List(s, list).Items {
			object.SetManagedFields(nil)
			object.SetResourceVersion("")
			objects = append(objects, object.Object)
		}
	}
	Expect(os.WriteFile(filepath.Join(dir, "backup.jsonl.gz"), export.Bytes(), 0o600)).To(Succeed())
	Expect(os.WriteFile(filepath.Join(dir, "objects.yaml"), succeeded(yaml.Marshal(objects)), 0o600)).To(Succeed())
}

// putInEtcd stores an object as an earlier version left it. The API server would give it a new UID.
func putInEtcd(object *unstructured.Unstructured) {
	GinkgoHelper()
	for _, kind := range fixtureKinds {
		if kind[1] == object.GetKind() {
			key := "/registry/" + kind[2] + "/" + object.GetNamespace() + "/" + object.GetName()
			body := succeeded(json.Marshal(map[string][]byte{"key": []byte(key), "value": succeeded(object.MarshalJSON())}))
			response, err := http.Post(local.EtcdURL+"/v3/kv/put", "application/json", bytes.NewReader(body))
			Expect(response, err).To(HaveHTTPStatus(http.StatusOK))
			Expect(response.Body.Close()).To(Succeed())
		}
	}
}

// openFixture has this version's manager and runners finish the fixture's workflow.
func openFixture(ctx context.Context, dir string, openJournal func() *journal.Journal) {
	var objects []*unstructured.Unstructured
	Expect(yaml.Unmarshal(succeeded(os.ReadFile(filepath.Join(dir, "objects.yaml"))), &objects)).To(Succeed())
	uid, gate := objects[0].GetUID(), scripted.NewGate()
	gate.Open()
	s := &harness.Space{Cluster: local.Cluster, Name: objects[0].GetNamespace(), Model: local.StartModel(fixtureModel(gate))}
	Expect(s.Client.Create(ctx, namespaceNamed(s.Name))).To(Or(Succeed(), MatchError(ContainSubstring("already exists"))))
	s.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}\n---\n" +
		"{apiVersion: v1, kind: Secret, metadata: {name: provider}, stringData: {key: " + harness.Key + "}}")

	var history []protocol.Record
	local.Restart(func() {
		j := openJournal()
		history = succeeded(j.History(ctx, journal.Query{Scope: string(uid)}))
		_, records, err := j.State(ctx, string(uid))
		Expect(j.Close(), err).To(Succeed())
		phases := map[string]v1alpha1.Phase{}
		for _, round := range succeeded(plan.Reduce(succeeded(statelog.ReadAll(records)))).Rounds {
			phases[round.Name] = round.Phase
		}
		Expect(phases).To(Equal(fixturePhases))

		for _, object := range objects {
			// An update would pass on the strength of the old value.
			anew := object.DeepCopy()
			anew.SetName("anew")
			Expect(s.Client.Create(ctx, anew, client.DryRunAll, client.FieldValidation("Strict"))).To(Succeed())
			if object.GetKind() == "AgentModel" {
				Expect(unstructured.SetNestedField(object.Object, s.Model.BaseURL(scripted.Anthropic), "spec", "baseURL")).To(Succeed())
			}
			putInEtcd(object)
		}
	})
	DeferCleanup(func(ctx context.Context) {
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Print(s.Dump())
		}
		for _, kind := range []client.Object{objects[0], &v1alpha1.AgentTask{}, &v1alpha1.BackgroundJob{}, &v1alpha1.AgentModel{}, &corev1.Pod{}} {
			Expect(s.Client.DeleteAllOf(ctx, kind, client.InNamespace(s.Name))).To(Succeed())
		}
	})
	kinds := map[string]bool{}
	for _, r := range history {
		kinds[r.Kind] = true
	}
	Expect(kinds).To(HaveLen(11), "every kind of record but snapshot, recovery and log")

	s.AwaitTask("wf-talk", v1alpha1.Completed)
	Expect(s.Model.Calls()).To(HaveExactElements(HaveField("Request.Result()", "the first words\n")))
	Expect(s.Task("wf-ship").Status).To(And(HaveField("Phase", v1alpha1.WaitingInput), HaveField("Message", ContainSubstring("echo shipped"))))
	s.Patch(s.Task("wf-ship"), "spec: {answer: {outcome: approved}}")
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	Expect(s.Phases()).To(HaveLen(len(fixturePhases)))
	Expect(s.Model.Calls()[1:]).To(HaveExactElements(HaveField("Request.Result()", "shipped\n"), HaveField("Request.Prompt()", ContainSubstring("talked"))))
	Expect(s.Jobs()).To(HaveExactElements(HaveField("Status.Output", "built\n")))
	Expect(succeeded(local.History(s, uid, ""))[:len(history)]).To(BeComparableTo(history))

	// An edit compares the hashes of today with those in the journal.
	s.ApplyWorkflow(strings.Replace(fixtureWorkflow, "Sum.", "Sum. Again.", 1))
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	Expect(s.Phases()).To(And(HaveLen(len(fixturePhases)+1), HaveKey("wf-sum-r2")))
	Expect(s.Model.Count()).To(Equal(4))
}

func namespaceNamed(name string) *corev1.Namespace {
	namespace := &corev1.Namespace{}
	namespace.Name = name
	return namespace
}

var _ = Describe("The fixture", func() {
	if *newFixture != "" {
		It("is written", writeFixture)
		return
	}
	for _, dir := range succeeded(filepath.Glob(harness.Root("test/fixtures/format-*"))) {
		It(filepath.Base(dir)+" runs to its end from its SQLite file, and nothing runs twice", func(ctx context.Context) {
			openFixture(ctx, dir, func() *journal.Journal {
				local.JournalDir = GinkgoT().TempDir()
				Expect(os.CopyFS(local.JournalDir, os.DirFS(dir))).To(Succeed())
				return succeeded(journal.OpenSQLite(ctx, local.JournalDir))
			})
		})

		It(filepath.Base(dir)+" does so from its backup, in PostgreSQL", func(ctx context.Context) {
			server := succeeded(postgres.New(ctx))
			DeferCleanup(server.Close)
			openFixture(ctx, dir, func() *journal.Journal {
				local.JournalURL = succeeded(server.NewDatabase(ctx))
				j := succeeded(journal.OpenPostgres(ctx, local.JournalURL))
				succeeded(j.Restore(ctx, bytes.NewReader(succeeded(os.ReadFile(filepath.Join(dir, "backup.jsonl.gz")))), false))
				return j
			})
		})
	}
})
