package integration

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/manager/archive"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/store"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

func archiveAt(url string, more ...string) (*archive.Bucket, error) {
	env := map[string]string{"URL": url, "ACCESS_KEY_ID": harness.S3KeyID, "SECRET_ACCESS_KEY": harness.S3Secret + "\n", "AFTER": "1s"}
	for i := 0; i < len(more); i += 2 {
		env[more[i]] = more[i+1]
	}
	return archive.FromEnv(func(name string) string { return env[strings.TrimPrefix(name, "BELAY_ARCHIVE_")] })
}

var _ = DescribeTable("The archive's settings are refused with", func(url, name, value, complaint string) {
	Expect(archiveAt(url, name, value)).Error().To(MatchError(And(ContainSubstring(complaint), Not(ContainSubstring("hunter2")))))
},
	Entry("no URL", "", "", "", "BELAY_ARCHIVE_URL must be"),
	Entry("no host", "s3://journals", "", "", "BELAY_ARCHIVE_URL must be"),
	Entry("no bucket", "http://127.0.0.1", "", "", "BELAY_ARCHIVE_URL must be"),
	Entry("keys in the URL", "http://me:hunter2@127.0.0.1/journals", "", "", "no keys"),
	Entry("no secret", "http://127.0.0.1/journals", "SECRET_ACCESS_KEY", "", "BELAY_ARCHIVE_SECRET_ACCESS_KEY"),
	Entry("a time in words", "http://127.0.0.1/journals", "AFTER", "a week", "such as 30m or 7d"),
)

var _ = Describe("The archive", Ordered, ContinueOnFailure, func() {
	var (
		s3     *minio.Client
		bucket *archive.Bucket
		// The manager reaches SeaweedFS through a proxy, which can be down or can garble what is read.
		down, garbled atomic.Bool
		spoiled       atomic.Int64
	)
	BeforeAll(func() {
		address, direct := harness.StartS3()
		s3 = direct
		proxy := httputil.NewSingleHostReverseProxy(address)
		proxy.ModifyResponse = func(r *http.Response) error {
			if !garbled.Load() || r.Request.Method != http.MethodGet || !strings.HasSuffix(r.Request.URL.Path, ".gz") {
				return nil
			}
			data, err := io.ReadAll(r.Body)
			data[len(data)/2]++
			defer r.Body.Close()
			r.Body = io.NopCloser(bytes.NewReader(data))
			spoiled.Add(1)
			return err
		}
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if down.Load() {
				spoiled.Add(1)
				panic(http.ErrAbortHandler)
			}
			proxy.ServeHTTP(w, r)
		}))
		DeferCleanup(front.Close)
		bucket = succeeded(archiveAt(front.URL + "/" + harness.S3Bucket + "/belay/"))
		local.Restart(func() {
			local.JournalDir, local.Configure = GinkgoT().TempDir(), func(o *manager.Options) { o.Archive = bucket }
		})
	})
	BeforeEach(func() {
		down.Store(false)
		garbled.Store(false)
		spoiled.Store(0)
	})

	inDatabase := func(scope types.UID) ([]protocol.Record, error) {
		return local.Journal.History(context.Background(), journal.Query{Scope: string(scope)})
	}
	archived := func(scope types.UID) {
		GinkgoHelper()
		Eventually(inDatabase).WithArguments(scope).Should(HaveEach(HaveField("Kind", BeElementOf("state", "output"))))
	}
	copies := func(s *harness.Space) (keys []string) {
		for object := range s3.ListObjects(context.Background(), harness.S3Bucket, minio.ListObjectsOptions{Prefix: "belay/" + s.Name + "/", Recursive: true}) {
			Expect(object.Err).NotTo(HaveOccurred())
			keys = append(keys, object.Key)
		}
		return keys
	}
	const reading = "agents: [{name: a, tools: [Glob]}]\ntasks: [{name: first, description: First.}, {name: last, description: Last., blockedBy: [first]}]"
	twoTurns := scripted.Turns(glob, scripted.Say("Done."))

	It("takes conversations only once their copy reads back whole, serves them, and goes with the workflow", func(ctx context.Context) {
		down.Store(true)
		s := local.Space(twoTurns)
		s.ApplyWorkflow(reading)
		s.Apply(lone("waits", "description: x, human: true"))
		workflow := s.AwaitWorkflow("wf", v1alpha1.Completed)
		Eventually(spoiled.Load).Should(BeNumerically(">", 0))
		whole, err := inDatabase(workflow.UID)
		Expect(whole, err).To(ContainElement(HaveField("Kind", "assistant")))

		garbled.Store(true)
		down.Store(false)
		Eventually(copies).WithArguments(s).ShouldNot(BeEmpty())
		Eventually(spoiled.Load).Should(BeNumerically(">", spoiled.Load()+1))
		Expect(inDatabase(workflow.UID)).To(Equal(whole))

		garbled.Store(false)
		archived(workflow.UID)
		before := copies(s)
		Expect(before).To(HaveEach(HavePrefix("belay/" + s.Name + "/wf/" + string(workflow.UID) + "/")))
		garbled.Store(true)
		Expect(local.History(s, workflow.UID, "")).Error().To(MatchError(ContainSubstring("not what was written")))
		garbled.Store(false)
		Expect(local.History(s, workflow.UID, "")).To(BeComparableTo(whole))
		archived(workflow.UID)
		Expect(copies(s)).To(Equal(before))
		Expect(s.Workflow("wf").Status).To(Equal(workflow.Status))

		Expect(s.Client.Delete(ctx, workflow)).To(Succeed())
		Eventually(copies).WithArguments(s).Should(BeEmpty())
		Eventually(local.Journal.Copy).WithArguments(ctx, string(workflow.UID)).Should(BeZero())
	})

	It("lets a workflow be retried, rewound and edited, also after a restart", func() {
		s := local.Space(scripted.Route(scripted.When("First.", glob, scripted.Say("one")), scripted.When("Last", glob, scripted.Fail(400, "no"))))
		s.ApplyWorkflow(reading)
		uid := s.AwaitWorkflow("wf", v1alpha1.Failed).UID
		s.Model.SetScript(twoTurns)
		archived(uid)
		local.Restart(func() {})
		Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		s.AwaitTask("wf-last-r2", v1alpha1.Completed)
		Expect(s.Model.Calls()[4:]).To(HaveExactElements(HaveField("Request.Turn()", 1)))

		archived(uid)
		Expect(s.Ask("wf", v1alpha1.ActionRewind, "last", 2)).To(BeEmpty())
		s.AwaitTask("wf-last-r3", v1alpha1.Completed)
		Expect(s.Model.Calls()[5:]).To(HaveExactElements(HaveField("Request.Turn()", 1)))

		archived(uid)
		s.ApplyWorkflow(strings.Replace(reading, "Last.", "Last again.", 1))
		Expect(s.AwaitWorkflow("wf", v1alpha1.Completed).Status.Usage.Calls).To(BeEquivalentTo(8))
		Expect(s.Requests("Last again.")[0].Prompt()).To(ContainSubstring("one"))
		archived(uid)
		Expect(local.History(s, uid, "kind=call")).To(HaveLen(8))
	})

	It("holds the files too, and a task goes on with its volume while it is down", func(ctx context.Context) {
		outage, repair := scripted.NewGate(), scripted.NewGate()
		s := local.Space(scripted.Turns(runs("echo one >f"), runs("echo two >f").Behind(outage), runs("cat f").Behind(repair), scripted.Say("Done.")))
		s.ApplyWorkflow(writing)
		Eventually(outage.Reached).Should(Equal(1))
		Eventually(copies).WithArguments(s).Should(HaveExactElements(ContainSubstring("/packs/")))
		uid := s.Workflow("wf").UID
		Eventually(checkpointsOf).WithArguments(ctx, uid).Should(HaveLen(2))
		down.Store(true)
		outage.Open()
		Eventually(s.Events).Should(ContainElement(HaveField("Message", ContainSubstring("the store's bucket is unavailable"))))
		down.Store(false)
		repair.Open()
		workflow := s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(filepath.Join(local.JournalDir, "packs")).NotTo(BeADirectory())

		archived(uid)
		s.Model.SetScript(scripted.Turns(glob, runs("cat f"), scripted.Say("Done.")))
		Expect(s.Ask("wf", v1alpha1.ActionRewind, "write", 2)).To(BeEmpty())
		s.AwaitTask("wf-write-r2", v1alpha1.Completed)
		Expect(s.Model.Calls()[5].Result()).To(Equal("one\n"))

		Expect(s.Client.Delete(ctx, workflow)).To(Succeed())
		Eventually(copies).WithArguments(s).Should(BeEmpty())
	})

	It("gives a retry the images and the long output of an archived conversation", func() {
		s := local.Space(harness.CameraModel(scripted.Use("Fail", scripted.Args{"reason": "Not now."})))
		s.ApplyWorkflow(s.CameraWorkflow())
		archived(s.AwaitWorkflow("wf", v1alpha1.Failed).UID)
		Expect(copies(s)).To(ContainElement(ContainSubstring("/packs/")))
		Expect(s.Ask("wf", v1alpha1.ActionRetry, "", 0)).To(BeEmpty())
		s.AwaitTask("wf-look-r2", v1alpha1.Completed)
		s.ExpectCameraSeen()
	})

	It("takes over the files that were stored before it, and tells a lost one from an outage", func(ctx context.Context) {
		j := succeeded(journal.OpenSQLite(ctx, GinkgoT().TempDir()))
		DeferCleanup(j.Close)
		s := &harness.Space{Name: "earlier"}
		Expect(j.Commit(ctx, journal.Commit{Scope: journal.Scope{ID: "uid", Namespace: s.Name, Name: "wf"}})).To(Succeed())
		without := store.New(j, nil, store.Limits{}, clock.RealClock{})
		writer := succeeded(snapshot.Open(ctx, without.Of("uid"))).NewWriter(ctx)
		defer writer.Close()
		id := succeeded(writer.Commit(succeeded((&snapshot.Scanner{Dir: harness.Root("config")}).Scan(ctx, writer))))

		with := store.New(j, bucket, store.Limits{}, clock.RealClock{})
		Expect(with.MoveToBucket(ctx)).To(Succeed())
		Expect(with.Verify(ctx, "uid", id)).To(Succeed())
		Expect(without.Verify(ctx, "uid", id)).To(MatchError(ContainSubstring("no longer has BELAY_ARCHIVE_URL")))
		down.Store(true)
		Expect(with.Verify(ctx, "uid", id)).To(MatchError(ContainSubstring("bucket is unavailable")))
		down.Store(false)
		Expect(with.Verify(ctx, "uid", id)).To(Succeed())
		Expect(s3.RemoveObject(ctx, harness.S3Bucket, copies(s)[0], minio.RemoveObjectOptions{})).To(Succeed())
		Expect(with.Verify(ctx, "uid", id)).To(MatchError(snapshot.ErrDamaged))
	})

	It("is not needed for results, and is waited for in plain words when it is down or no longer set", func() {
		large := strings.Repeat("word ", 1000) + "the end"
		s := local.Space(scripted.Turns(glob, scripted.Say(large)))
		s.Apply(lone("a", "description: A., agent: {tools: [Glob]}"))
		s.ApplyWorkflow(reading)
		task, workflow := s.AwaitTask("a", v1alpha1.Completed), s.AwaitWorkflow("wf", v1alpha1.Completed)
		archived(task.UID)
		archived(workflow.UID)

		down.Store(true)
		s.Apply(lone("b", "description: B., agent: {}, blockedBy: [a]"))
		s.AwaitTask("b", v1alpha1.Completed)
		Expect(s.Requests("B.")[0].Prompt()).To(ContainSubstring(large))
		Expect(local.History(s, workflow.UID, "kind=output")).To(HaveLen(2))
		Expect(local.History(s, workflow.UID, "")).Error().To(MatchError(ContainSubstring("503 Service Unavailable: waiting for the archive")))

		s.Patch(workflow, `{metadata: {annotations: {`+v1alpha1.AnnotationRequest+`: '{"id": "1", "action": "`+string(v1alpha1.ActionRewind)+`", "task": "last", "turn": 2}'}}}`)
		s.Apply(lone("a", "description: Again., agent: {tools: [Glob]}"))
		Expect(s.AwaitWorkflow("wf", v1alpha1.Pending).Status).To(And(HaveField("Reason", "ArchiveUnavailable"), HaveField("Message", ContainSubstring("in bucket journals"))))
		Expect(s.AwaitTask("a", v1alpha1.Pending).Status.Reason).To(Equal("ArchiveUnavailable"))

		configure := local.Configure
		local.Restart(func() { local.Configure = nil })
		Eventually(func() string { return s.Workflow("wf").Status.Message }).Should(ContainSubstring("no longer has BELAY_ARCHIVE_URL"))
		Expect(s.Requests("Again.")).To(BeEmpty())
		Expect(s.Requests("Last.")).To(HaveLen(2))

		down.Store(false)
		local.Restart(func() { local.Configure = configure })
		Expect(s.AwaitTask("a", v1alpha1.Completed).Status.Round).To(BeEquivalentTo(2))
		s.AwaitTask("wf-last-r2", v1alpha1.Completed)
		Expect(s.Requests("Last.")[2:]).To(HaveExactElements(HaveField("Turn()", 1)))
	})
})
