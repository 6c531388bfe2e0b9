package integration

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

const writing = "agents: [{name: a, tools: [Bash, Glob]}]\ntasks: [{name: write, description: Write.}]"

// checkpointsOf returns the ids of a scope's checkpoints, oldest first.
func checkpointsOf(ctx context.Context, scope types.UID) (ids []string, err error) {
	marks, err := local.Journal.Marks(ctx, string(scope))
	for _, mark := range marks {
		if mark.Checkpoint != "" {
			ids = append(ids, mark.Checkpoint)
		}
	}
	return ids, err
}

// losePacks deletes the bytes of a scope's packs behind the journal's back.
func losePacks(ctx context.Context, scope types.UID) {
	GinkgoHelper()
	for _, listed := range succeeded(local.Journal.ListPacks(ctx, string(scope), 0)).Packs {
		pack := succeeded(local.Journal.Pack(ctx, string(scope), listed.Digest))
		Expect(local.Journal.PackStorage().Delete(ctx, pack.Name)).To(Succeed())
	}
}

var _ = Describe("The store", func() {
	It("shows a Pod only the files of the workflow whose lease it holds", func(ctx context.Context) {
		mine, theirs := standIn(ctx, local.Space(done)), standIn(ctx, local.Space(done))
		writer := succeeded(snapshot.Open(ctx, theirs.Store())).NewWriter(ctx)
		defer writer.Close()
		id := succeeded(writer.Commit(succeeded((&snapshot.Scanner{Dir: harness.Root("config")}).Scan(ctx, writer))))
		Expect(snapshot.Root(ctx, succeeded(snapshot.Open(ctx, theirs.Store())), id)).To(HaveField("Kind", snapshot.Folder))
		digest := succeeded(theirs.Store().ListPacks(ctx, 0)).Packs[0].Digest

		Expect(mine.Store().ListPacks(ctx, 0)).To(BeZero())
		Expect(mine.Store().ReadPack(ctx, digest, 0, make([]byte, 1))).To(MatchError(ContainSubstring("has no pack")))
		underTheirLease := protocol.Session{Client: mine.Client, Lease: theirs.Lease}
		Expect(underTheirLease.Store().ReadPack(ctx, digest, 0, make([]byte, 1))).To(MatchError(protocol.ErrLeaseLost))
		Expect(theirs.Client.Store().ListPacks(ctx, 0)).Error().To(MatchError(ContainSubstring("neither prepares")))

		Expect(theirs.Store().PutPack(ctx, []byte("some words"))).To(MatchError(ContainSubstring("not a pack")))
		Expect(theirs.Store().ReadPack(ctx, digest, -1, make([]byte, 1))).To(MatchError(ContainSubstring("within a pack")))
		Expect(theirs.Store().AddImport(ctx, protocol.Import{Old: "unknown", Stored: id})).NotTo(Succeed())
	})

	It("lets a namespace that has filled it go on with its volumes, and stops no other", func(ctx context.Context) {
		local.Restart(func() {
			local.JournalDir, local.Configure = GinkgoT().TempDir(), func(o *manager.Options) { o.Store.Quota = 1 << 20 }
		})
		greedy := local.Space(scripted.Turns(runs("head -c 2000000 /dev/urandom >large"), runs("wc -c <large"), scripted.Say("Done.")))
		greedy.ApplyWorkflow(writing)
		greedy.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(greedy.Model.Calls()[2].Result()).To(Equal("2000000\n"))
		Eventually(greedy.Events).Should(ContainElement(And(HaveField("Reason", v1alpha1.ReasonCheckpointFailed),
			HaveField("Message", ContainSubstring("the store is full: namespace "+greedy.Name+" has used its quota of 1Mi")))))
		Expect(greedy.Ask("wf", v1alpha1.ActionRewind, "write", 3)).To(ContainSubstring("were not saved then"))

		modest := local.Space(scripted.Turns(runs("head -c 2000000 /dev/urandom >large.o; echo a >small"), scripted.Say("Done.")))
		modest.ApplyWorkflow("workspace: {exclude: ['*.o']}\n" + writing)
		workflow := modest.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(checkpointsOf(ctx, workflow.UID)).To(HaveExactElements(Satisfy(protocol.Stored), Satisfy(protocol.Stored)))

		packs := func() ([]os.DirEntry, error) { return os.ReadDir(filepath.Join(local.JournalDir, "packs")) }
		Expect(packs()).To(HaveLen(1))
		Expect(modest.Client.Delete(ctx, workflow)).To(Succeed())
		Eventually(packs).Should(BeEmpty())
	})

	It("names a damaged pack when a rewind needs it, and leaves the files as they are", func(ctx context.Context) {
		s := local.Space(scripted.Turns(runs("echo one >f"), runs("echo two >f"), scripted.Say("Done.")))
		s.ApplyWorkflow(writing)
		workflow := s.AwaitWorkflow("wf", v1alpha1.Completed)
		digest := succeeded(local.Journal.ListPacks(ctx, string(workflow.UID), 0)).Packs[0].Digest
		pack := succeeded(local.Journal.Pack(ctx, string(workflow.UID), digest))
		Expect(os.WriteFile(filepath.Join(local.JournalDir, "packs", pack.Name), make([]byte, pack.Size), 0o600)).To(Succeed())

		Expect(s.Ask("wf", v1alpha1.ActionRewind, "write", 2)).To(BeEmpty())
		Eventually(func() string { return s.Workflow("wf").Status.Message }).Should(And(
			ContainSubstring("the workspace is unchanged"), ContainSubstring("pack "+digest[:12]+" is not as it was written")))
		Expect(os.ReadFile(filepath.Join(local.Kubelet.Workspace(s.Name, workflow.Status.Workspace), "f"))).To(BeEquivalentTo("two\n"))
		Expect(s.Model.Count()).To(Equal(3))
	})

	It("does not count a command's checkpoint against its timeout", func() {
		s := local.Space(done)
		var uploading atomic.Bool
		slow := make(chan struct{})
		local.Kubelet.SetHook(s.Name, func(_ *corev1.Pod, gateway *protocol.Client, _ func()) bool {
			next := gateway.Transport
			gateway.Transport = harness.Transport(func(r *http.Request) (*http.Response, error) {
				if strings.HasSuffix(r.URL.Path, "/store/packs") {
					uploading.Store(true)
					<-slow
				}
				return next.RoundTrip(r)
			})
			return true
		})
		s.Apply(lone("a", `description: Work., agent: {command: [sh, -c, "echo made | tee f"]}`))
		Eventually(uploading.Load).Should(BeTrue())
		began := time.Now()
		// The timeout is set now, since a busy machine may have needed any time to get here.
		timeout := time.Since(s.Task("a").CreationTimestamp.Time).Truncate(time.Second) + 2*time.Second
		s.Patch(s.Task("a"), "spec: {timeout: "+timeout.String()+"}")
		Eventually(time.Since).WithArguments(began).Should(BeNumerically(">", timeout+time.Second/2))
		close(slow)
		Expect(s.AwaitTask("a", v1alpha1.Completed).Status).To(And(HaveField("Output", "made"), HaveField("Attempt", BeEquivalentTo(1))))
	})

	It("refuses patterns that could not work", func() {
		s := local.Space(done)
		s.ApplyWorkflow("workspace: {exclude: ['!keep']}\n" + writing)
		Expect(s.AwaitWorkflow("wf", v1alpha1.Failed).Status.Message).To(ContainSubstring(`workspace.exclude: the pattern "!keep"`))
	})
})
