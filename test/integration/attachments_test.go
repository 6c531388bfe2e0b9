package integration

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	clocktesting "k8s.io/utils/clock/testing"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/store"
	"belay.dev/belay/internal/plugin/cli"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var _ = Describe("Attachments", func() {
	It("of an agent without a workspace outlast its Pod, pruning and a backup, and the plugin gets them", func(ctx context.Context) {
		local.Restart(func() { local.JournalDir = GinkgoT().TempDir() })
		s := local.Space(harness.CameraModel(scripted.Use("AskUser", scripted.Args{"question": "Go on?"})))
		s.ApplyWorkflow(s.CameraWorkflow())
		Expect(s.AwaitWorkflow("wf", v1alpha1.WaitingInput).Status.Workspace).To(BeEmpty())

		Expect(os.RemoveAll(filepath.Dir(harness.CameraLog(s.Model.Calls()[1].Request)))).To(Succeed())
		later := clocktesting.NewFakePassiveClock(time.Now().Add(time.Hour))
		Expect(local.Journal.UnprunedStores(ctx, later.Now())).To(HaveLen(1))
		Eventually(func() ([]journal.Unpruned, error) {
			Expect(store.New(local.Journal, nil, store.Limits{}, later).Prune(ctx)).To(Succeed())
			return local.Journal.UnprunedStores(ctx, later.Now())
		}).Should(BeEmpty())
		var backup bytes.Buffer
		Expect(journal.Backup(ctx, journal.Location{Dir: local.JournalDir}, &backup)).To(Succeed())
		local.Restart(func() {
			local.JournalDir = GinkgoT().TempDir()
			restored := succeeded(journal.OpenSQLite(ctx, local.JournalDir))
			Expect(restored.Restore(ctx, &backup, false)).To(BeNumerically(">", 0))
			Expect(restored.Close()).To(Succeed())
		})

		s.Patch(s.Task("wf-look"), "spec: {answer: {text: Go on.}}")
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		s.ExpectCameraSeen()

		belay := func(args ...string) string {
			streams, _, out, errOut := genericiooptions.NewTestIOStreams()
			cli.Run(ctx, append(args, "--namespace", s.Name, "--kubeconfig", pluginConfig()), streams)
			return out.String() + errOut.String()
		}
		placeholders := regexp.MustCompile(`\[attachment (\w{12}): image/png, \d+ bytes\]`).FindAllStringSubmatch(belay("logs", "wf/look"), -1)
		Expect(placeholders).To(HaveLen(1))
		id, dir := placeholders[0][1], GinkgoT().TempDir()
		Expect(belay("attachment", "wf/look", id, dir)).To(HavePrefix("saved"))
		Expect(os.ReadFile(filepath.Join(dir, id+".png"))).To(Equal(harness.CameraShot))
		Expect(belay("attachment", "wf/look", "nothing", dir)).To(ContainSubstring(`has no attachment "nothing"`))
	})

	It("and searches are whole when the runner is killed after any one write, or before an upload", func() {
		searches := scripted.Reply{Searches: []scripted.Search{{Query: "camera", Open: true}}, Stop: scripted.PauseTurn}
		run := func(chosen func(harness.Point) bool) (finish func() []harness.Point) {
			s, wire := local.Space(harness.CameraModel(searches)), harness.NewTripwire(chosen)
			local.Kubelet.SetHook(s.Name, func(pod *corev1.Pod, gateway *protocol.Client, kill func()) bool {
				next := gateway.Transport
				gateway.Transport = harness.Transport(func(r *http.Request) (*http.Response, error) {
					if strings.HasSuffix(r.URL.Path, "/attachments/packs") {
						return wire.Write("packs", next, r, kill)
					}
					return next.RoundTrip(r)
				})
				return killRunners(wire)(pod, gateway, kill)
			})
			s.ApplyWorkflow(s.CameraWorkflow())
			return func() []harness.Point {
				s.AwaitWorkflow("wf", v1alpha1.Completed)
				s.ExpectCameraSeen()
				Expect(s.Model.Calls()).To(HaveEach(And(HaveField("Repeat", false), HaveField("Refused", ""))), fmt.Sprint(wire.Crashes()))
				return wire.Crashes()
			}
		}
		var points []harness.Point
		run(func(p harness.Point) bool {
			if p.After || p.Write == "packs" {
				points = append(points, p)
			}
			return false
		})()
		Expect(points).To(ContainElement(HaveField("Write", "packs")))
		var runs []func() []harness.Point
		for _, point := range points {
			runs = append(runs, run(func(p harness.Point) bool { return p == point }))
		}
		for _, finish := range runs {
			Expect(finish()).To(HaveLen(1))
		}
	})
})
