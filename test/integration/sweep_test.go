package integration

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/postgres"
)

// hastyClock is the real clock, ahead by as much as a spec has skipped.
type hastyClock struct{ skipped atomic.Int64 }

func (c *hastyClock) Now() time.Time                  { return time.Now().Add(time.Duration(c.skipped.Load())) }
func (c *hastyClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
func (c *hastyClock) skip(d time.Duration)            { c.skipped.Add(int64(d)) }

func scopesInJournal(ctx context.Context) (ids []types.UID) {
	for _, scope := range succeeded(local.Journal.Scopes(ctx)) {
		ids = append(ids, types.UID(scope.ID))
	}
	return ids
}

func missed(ctx context.Context) (ids []types.UID) {
	for id, absence := range succeeded(local.Journal.Absences(ctx)) {
		if !absence.Since.IsZero() {
			ids = append(ids, types.UID(id))
		}
	}
	return ids
}

var _ = Describe("The sweep", func() {
	const day = 24 * time.Hour

	It("waits a week, and then spares the archived copies of what came from elsewhere", func(ctx context.Context) {
		address, s3 := harness.StartS3()
		bucket := succeeded(archiveAt(address.String() + "/" + harness.S3Bucket))
		hasty := &hastyClock{}
		local.Restart(func() {
			local.JournalDir = GinkgoT().TempDir()
			local.Configure = func(o *manager.Options) { o.Archive, o.Clock = bucket, hasty }
		})
		s := local.Space(done)
		copies := func(name string) (count int) {
			options := minio.ListObjectsOptions{Prefix: s.Name + "/" + name + "/", Recursive: true}
			for object := range s3.ListObjects(ctx, harness.S3Bucket, options) {
				Expect(object.Err).NotTo(HaveOccurred())
				count++
			}
			return count
		}
		s.Apply(lone("own", "description: x, agent: {}") + lone("foreign", "description: x, agent: {}") +
			"{kind: BackgroundJob, metadata: {name: j}, spec: {command: x, cancel: true}}")
		own, foreign := s.AwaitTask("own", v1alpha1.Completed), s.AwaitTask("foreign", v1alpha1.Completed)
		job := s.AwaitJob("j", v1alpha1.Cancelled)
		for _, task := range []*v1alpha1.AgentTask{own, foreign} {
			Eventually(local.Journal.Copy).WithArguments(ctx, string(task.UID)).Should(HaveField("Away", true))
		}

		By("restoring the journal into a cluster that has only some of its objects")
		local.StopManager()
		Expect(s.Client.Delete(ctx, foreign)).To(Succeed())
		from := journal.Location{Dir: local.JournalDir}
		backup, writer := io.Pipe()
		go func() { writer.CloseWithError(journal.Backup(ctx, from, writer)) }()
		local.JournalDir = GinkgoT().TempDir()
		restored := succeeded(journal.OpenSQLite(ctx, local.JournalDir))
		succeeded(restored.Restore(ctx, backup, false))
		Expect(restored.Close()).To(Succeed())
		local.StartManager()
		Eventually(local.Journal.Absences).WithArguments(ctx).Should(And(HaveKey(string(foreign.UID)),
			Not(HaveKey(string(own.UID))), Not(HaveKey(string(job.UID)))))

		By("deleting the others while no manager runs")
		local.StopManager()
		Expect(s.Client.Delete(ctx, own)).To(Succeed())
		Expect(s.Client.Delete(ctx, job)).To(Succeed())
		local.StartManager()
		all := ContainElements(own.UID, foreign.UID, job.UID)
		Eventually(missed).WithArguments(ctx).Should(all)
		hasty.skip(6 * day)
		Consistently(scopesInJournal, "2s").WithArguments(ctx).Should(all)
		Expect(copies("own")).To(Equal(1))

		hasty.skip(day)
		Eventually(scopesInJournal).WithArguments(ctx).ShouldNot(
			ContainElement(BeElementOf(own.UID, foreign.UID, job.UID)))
		Eventually(copies).WithArguments("own").Should(BeZero())
		Eventually(local.Journal.StrayCopies).WithArguments(ctx).Should(BeEmpty())
		Expect(copies("foreign")).To(Equal(1))
	})
})

var _ = Describe("A manager on PostgreSQL", func() {
	It("stops when another installation adopts its journal", func(ctx context.Context) {
		server := succeeded(postgres.New(ctx))
		DeferCleanup(server.Close)
		installation := succeeded(manager.Identify(ctx, local.Config, "belay-system"))
		j := succeeded(journal.Open(ctx, journal.Location{URL: succeeded(server.NewDatabase(ctx))}, installation))
		DeferCleanup(j.Close)
		listener := succeeded(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		stopped := make(chan error, 1)
		go func() {
			stopped <- manager.Run(ctx, manager.Options{Config: local.Config, Journal: j, Installation: installation,
				Namespace: "belay-system", Namespaces: []string{"belay-system"}, Gateway: listener,
				GatewayURL: "https://127.0.0.1", MetricsAddress: "0", ProbeAddress: "0", Clock: clock.RealClock{}})
		}()
		Consistently(stopped, "2s").ShouldNot(Receive())
		Expect(j.Adopt(ctx, "another")).To(Succeed())
		Eventually(stopped).Should(Receive(MatchError(journal.ErrForeign)))
	})
})
