package store_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	"belay.dev/belay/internal/jobplan"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/store"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
	"belay.dev/belay/internal/statelog"
	"belay.dev/belay/test/postgres"
)

func TestStore(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Store")
}

var server *postgres.Server

var _ = BeforeSuite(func(ctx context.Context) {
	server = must(postgres.New(ctx))
	DeferCleanup(server.Close)
})

func must[T any](v T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return v
}

func onSQLite(context.Context) journal.Location { return journal.Location{Dir: GinkgoT().TempDir()} }

func onPostgres(ctx context.Context) journal.Location {
	return journal.Location{URL: must(server.NewDatabase(ctx))}
}

// installation is a store on a new journal, with the scopes "a" and "b" in the namespace "team" and "c" in "other".
type installation struct {
	*store.Store
	where   journal.Location
	journal *journal.Journal
	clock   *clocktesting.FakePassiveClock
}

func install(ctx context.Context, where journal.Location, limits store.Limits) installation {
	j := must(journal.Open(ctx, where, nil))
	DeferCleanup(j.Close)
	for scope, namespace := range map[string]string{"a": "team", "b": "team", "c": "other"} {
		Expect(j.Commit(ctx, journal.Commit{Scope: journal.Scope{ID: scope, Namespace: namespace}})).To(Succeed())
	}
	clock := clocktesting.NewFakePassiveClock(time.Now())
	return installation{store.New(j, nil, limits, clock), where, j, clock}
}

func noise(size int) []byte {
	content := make([]byte, size)
	_, _ = rand.Read(content)
	return content
}

// write stores a snapshot of one file.
func write(ctx context.Context, to snapshot.Remote, content []byte) (string, error) {
	writer := must(snapshot.Open(ctx, to)).NewWriter(ctx)
	defer writer.Close()
	file := snapshot.Entry{Name: "f", Kind: snapshot.File, Chunks: must(writer.File(bytes.NewReader(content)))}
	return writer.Commit(snapshot.Entry{Chunks: must(writer.Folder([]snapshot.Entry{file}))})
}

func (i installation) read(ctx context.Context, scope, id string) ([]byte, error) {
	repo := must(snapshot.Open(ctx, i.Of(scope)))
	root, err := snapshot.Root(ctx, repo, id)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(snapshot.NewReader(ctx, repo, must(snapshot.Find(ctx, repo, root, "f"))))
}

func (i installation) packs(ctx context.Context, scope string) (packs []journal.Pack) {
	for _, listed := range must(i.Of(scope).ListPacks(ctx, 0)).Packs {
		packs = append(packs, must(i.journal.Pack(ctx, scope, listed.Digest)))
	}
	return packs
}

func (i installation) hasBytes(ctx context.Context, pack journal.Pack) bool {
	return i.journal.PackStorage().Read(ctx, pack.Name, 0, pack.Size, io.Discard) == nil
}

var _ = DescribeTableSubtree("The store on", func(database, other func(context.Context) journal.Location) {
	var i installation
	BeforeEach(func(ctx context.Context) { i = install(ctx, database(ctx), store.Limits{Quota: 3 << 20}) })

	It("holds a namespace to its quota until it deletes a workflow, and no other", func(ctx context.Context) {
		first, second := noise(2<<20), noise(2<<20)
		id := must(write(ctx, i.Of("a"), first))
		Expect(write(ctx, i.Of("b"), second)).Error().To(MatchError(HavePrefix("the store is full: namespace team has used its quota of 3Mi")))
		Expect(write(ctx, i.Of("c"), second)).Error().NotTo(HaveOccurred())
		Expect(i.read(ctx, "a", id)).To(Equal(first))
		Expect(i.read(ctx, "b", id)).Error().To(MatchError(snapshot.ErrDamaged))

		pack := i.packs(ctx, "a")[0]
		again := bytes.Buffer{}
		Expect(i.journal.PackStorage().Read(ctx, pack.Name, 0, pack.Size, &again)).To(Succeed())
		Expect(i.Of("a").PutPack(ctx, again.Bytes())).To(Succeed(), "an upload whose answer was lost")

		Expect(i.journal.Delete(ctx, "a")).To(Succeed())
		Expect(i.DeleteLoose(ctx)).To(Succeed())
		Expect(i.hasBytes(ctx, pack)).To(BeFalse())
		Expect(i.hasBytes(ctx, i.packs(ctx, "c")[0])).To(BeTrue())
		Expect(write(ctx, i.Of("b"), second)).Error().NotTo(HaveOccurred())
		Expect(write(ctx, i.Of("a"), nil)).Error().To(MatchError(ContainSubstring("no such workflow")))
	})

	It("prunes no head and no copy of an isolated workspace", func(ctx context.Context) {
		lease := journal.Lease{Scope: "a", Run: "run", ID: "lease", Pod: "pod"}
		Expect(i.journal.Commit(ctx, journal.Commit{Scope: journal.Scope{ID: "a", Version: 1}, Grant: []journal.Lease{lease}})).To(Succeed())
		var ids []string
		for range 4 {
			ids = append(ids, must(write(ctx, i.For(store.Access{Scope: "a", Lease: &lease}), noise(1000))))
		}
		commit := journal.Commit{Scope: journal.Scope{ID: "a", Version: 2}, Revoke: []string{lease.ID}}
		for _, record := range []statelog.Record{
			{Format: statelog.Format, Scope: &statelog.Scope{Workspace: statelog.Workspace{Head: statelog.Head{ID: ids[0]}}}},
			{Format: statelog.Format, Round: &statelog.Round{Copy: statelog.Copy{Start: ids[1], Handed: ids[2]}}},
		} {
			commit.Records = append(commit.Records, protocol.Record{Kind: protocol.RecordState, Data: must(json.Marshal(record))})
		}
		Expect(i.journal.Commit(ctx, commit)).To(Succeed())
		i.clock.SetTime(i.clock.Now().Add(time.Hour))
		Expect(i.Prune(ctx)).To(Succeed())
		for _, id := range ids[:3] {
			Expect(i.Verify(ctx, "a", id)).To(Succeed())
		}
		Expect(i.Verify(ctx, "a", ids[3])).To(MatchError(snapshot.ErrDamaged))
	})

	It("does not prune the files of a job that has ended, which its task is yet to get", func(ctx context.Context) {
		lease := journal.Lease{Scope: "a", Run: "run", ID: "lease", Pod: "pod"}
		Expect(i.journal.Commit(ctx, journal.Commit{Scope: journal.Scope{ID: "a", Version: 1}, Grant: []journal.Lease{lease}})).To(Succeed())
		runner := i.For(store.Access{Scope: "a", Lease: &lease})
		ofJob, cutOff := must(write(ctx, runner, noise(1000))), must(write(ctx, runner, noise(1000)))
		job := journal.Job{Run: lease.Run, ID: "bg_0001", Scope: "a"}
		process := jobplan.Process{Pod: "job", Key: "key"}
		report := protocol.JobReport{Over: true, ExitCode: new(int32(0)), Files: ofJob}
		must(i.journal.AddAgentJob(ctx, lease, job, jobplan.Create{Timeout: time.Hour}, i.clock.Now(), 1))
		must(i.journal.StepJob(ctx, job.JobKey, jobplan.Start{Process: process}, i.clock.Now()))
		must(i.journal.StepJob(ctx, job.JobKey, jobplan.PodReport{Process: process, JobReport: report}, i.clock.Now()))
		Expect(i.journal.Commit(ctx, journal.Commit{Scope: journal.Scope{ID: "a", Version: 2}, Revoke: []string{lease.ID}})).To(Succeed())

		i.clock.SetTime(i.clock.Now().Add(time.Hour))
		Expect(i.Prune(ctx)).To(Succeed())
		Expect(i.Verify(ctx, "a", ofJob)).To(Succeed())
		Expect(i.Verify(ctx, "a", cutOff)).To(MatchError(snapshot.ErrDamaged))
	})

	It("prunes what no checkpoint needs, but only while there is no lease", func(ctx context.Context) {
		lease := journal.Lease{Scope: "a", Run: "run", ID: "lease", Pod: "pod"}
		Expect(i.journal.Commit(ctx, journal.Commit{Scope: journal.Scope{ID: "a", Version: 1}, Grant: []journal.Lease{lease}})).To(Succeed())
		runner := i.For(store.Access{Scope: "a", Lease: &lease})
		shared := noise(1000)
		must(write(ctx, runner, shared))
		cutOff := must(write(ctx, runner, noise(1000)))
		input := must(write(ctx, i.Of("a"), noise(1000)))
		journaled := must(write(ctx, runner, shared))
		Expect(i.journal.Append(ctx, lease, []protocol.Entry{{Seq: 1, Kind: protocol.EntryCheckpoint, Text: journaled}})).To(Succeed())
		before := i.packs(ctx, "a")
		known := must(snapshot.Open(ctx, runner))
		i.clock.SetTime(i.clock.Now().Add(time.Hour))
		Expect(i.Prune(ctx)).To(Succeed())
		Expect(i.packs(ctx, "a")).To(Equal(before))

		Expect(i.journal.Commit(ctx, journal.Commit{Scope: journal.Scope{ID: "a", Version: 2}, Revoke: []string{lease.ID}})).To(Succeed())
		Expect(i.Prune(ctx)).To(Succeed())
		Expect(i.DeleteLoose(ctx)).To(Succeed())
		Expect(i.packs(ctx, "a")).To(HaveExactElements(before[0], before[2]))
		Expect(i.hasBytes(ctx, before[1])).To(BeFalse())
		Expect(i.journal.StoreUse(ctx, "team")).To(Equal(before[0].Counted + before[2].Counted))
		Expect(i.Verify(ctx, "a", journaled)).To(Succeed())
		Expect(i.Verify(ctx, "a", input)).To(Succeed())

		By("telling a runner that had seen the pruned pack")
		Expect(known.Refresh(ctx, runner)).To(Succeed())
		root, _, _ := snapshot.RootBlob(cutOff)
		Expect(known.PackOf(root)).Error().To(MatchError(snapshot.ErrDamaged))
		Expect(write(ctx, runner, noise(1000))).Error().To(MatchError(journal.ErrLeaseLost))
	})

	It("deletes the bytes of an upload that a crash cut off, once it cannot still be running", func(ctx context.Context) {
		pack := journal.Pack{Name: "CUTOFF", Size: 5}
		Expect(i.journal.BeginPack(ctx, pack.PackObject, i.clock.Now().Add(time.Hour))).To(Succeed())
		Expect(i.journal.PackStorage().Put(ctx, pack.Name, io.NewSectionReader(bytes.NewReader(noise(5)), 0, 5))).To(Succeed())
		Expect(i.DeleteLoose(ctx)).To(Succeed())
		Expect(i.hasBytes(ctx, pack)).To(BeTrue())
		i.clock.SetTime(i.clock.Now().Add(time.Hour))
		Expect(i.DeleteLoose(ctx)).To(Succeed())
		Expect(i.hasBytes(ctx, pack)).To(BeFalse())
	})

	It("finds a lost pack, backs up the rest, and takes its files again", func(ctx context.Context) {
		content := noise(1000)
		id := must(write(ctx, i.Of("a"), content))
		Expect(i.journal.PackStorage().Delete(ctx, i.packs(ctx, "a")[0].Name)).To(Succeed())
		Expect(i.journal.Backup(ctx, io.Discard)).To(Succeed())
		Expect(i.Verify(ctx, "a", id)).To(MatchError(snapshot.ErrDamaged))
		Expect(write(ctx, i.Of("a"), content)).To(Equal(id))
		Expect(i.Verify(ctx, "a", id)).To(Succeed())
		Expect(i.packs(ctx, "a")).To(HaveExactElements(HaveField("Damaged", false)))
	})

	It("is in a backup, which the other database restores whole or not at all", func(ctx context.Context) {
		content := noise(1<<20 + 12345)
		id := must(write(ctx, i.Of("a"), content))
		var backup bytes.Buffer
		Expect(journal.Backup(ctx, i.where, &backup)).To(Succeed())

		for _, to := range []installation{install(ctx, other(ctx), store.Limits{}), i} {
			later := must(write(ctx, to.Of("b"), noise(1000)))
			replaced := to.packs(ctx, "b")[0]
			Expect(to.journal.Restore(ctx, bytes.NewReader(backup.Bytes()[:backup.Len()-50]), true)).Error().To(MatchError(journal.ErrDamaged))
			Expect(to.DeleteLoose(ctx)).To(Succeed())
			Expect(to.Verify(ctx, "b", later)).To(Succeed())

			Expect(to.journal.Restore(ctx, bytes.NewReader(backup.Bytes()), true)).To(Equal(3))
			Expect(to.DeleteLoose(ctx)).To(Succeed())
			Expect(to.read(ctx, "a", id)).To(Equal(content))
			Expect(to.hasBytes(ctx, replaced)).To(BeFalse())
			Expect(to.journal.StoreUse(ctx, "team")).To(Equal(to.packs(ctx, "a")[0].Counted))
		}
	})
}, Entry("SQLite", onSQLite, onPostgres), Entry("PostgreSQL", onPostgres, onSQLite))

var _ = Describe("The store", func() {
	It("leaves other namespaces half of the room, whatever the quota", func(ctx context.Context) {
		i := install(ctx, onPostgres(ctx), store.Limits{Database: 4 << 20})
		Expect(write(ctx, i.Of("a"), noise(1800<<10))).Error().NotTo(HaveOccurred())
		Expect(write(ctx, i.Of("b"), noise(800<<10))).Error().To(MatchError(ContainSubstring("namespace team has its share of the room")))
		Expect(write(ctx, i.Of("c"), noise(800<<10))).Error().NotTo(HaveOccurred())
	})

	It("lists 40,000 files in a few rows, and over several pages", func(ctx context.Context) {
		i := install(ctx, onSQLite(ctx), store.Limits{})
		writer := must(snapshot.Open(ctx, i.Of("a"))).NewWriter(ctx)
		defer writer.Close()
		var entries []snapshot.Entry
		for range 40000 {
			entries = append(entries, snapshot.Entry{Name: rand.Text(), Kind: snapshot.File, Chunks: must(writer.File(bytes.NewReader(noise(8))))})
		}
		id := must(writer.Commit(snapshot.Entry{Chunks: must(writer.Folder(entries))}))
		Expect(os.ReadDir(filepath.Join(i.where.Dir, "packs"))).To(HaveLen(5))
		Expect(i.Of("a").ListPacks(ctx, 0)).To(HaveField("More", true))
		Expect(i.Verify(ctx, "a", id)).To(Succeed())
	})

	It("refuses a size that is none", func() {
		Expect(store.LimitsFromEnv(func(string) string { return "2Gi" })).To(Equal(store.Limits{Quota: 2 << 30, Database: 2 << 30}))
		Expect(store.LimitsFromEnv(func(string) string { return "10 GB" })).Error().To(MatchError(ContainSubstring("such as 10Gi")))
	})
})
