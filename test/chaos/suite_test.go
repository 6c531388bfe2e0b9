// Package chaos tries to break Belay's promises on the real local cluster. It stops the manager and
// the cluster's own parts, so it runs by itself: `make chaos`.
//
// CHAOS_SEED orders the faults and sets their lengths and victims. CHAOS_FAULTS and CHAOS_TASKS are the
// least that each database gets. Without CHAOS_FAULTS the run is short: the databases share one fault
// of each kind. The faults of nodes come in rounds, one for every 20 of CHAOS_FAULTS and at least one.
// CHAOS_DELIVERIES is how many webhook deliveries each database gets.
package chaos

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/postgres"
)

const system = "belay-system"

var cluster *harness.Cluster

func TestChaos(t *testing.T) {
	RegisterFailHandler(Fail)
	// After the API server's restart, its admission and then the scheduler's watches may each take a minute.
	SetDefaultEventuallyTimeout(3 * time.Minute)
	SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
	RunSpecs(t, "Chaos")
}

var _ = BeforeSuite(func() {
	logf.SetLogger(logr.Discard()) // the suite's own watches break with the API server
	klog.SetLogger(logr.Discard())
	cluster = harness.Real()
})

var _ = Describe("On SQLite", Ordered, ContinueOnFailure, func() {
	It("every promise holds through a storm of faults", func(ctx context.Context) { weather(ctx, nil) })
	It("every file is as the journal says after nodes are powered off, cut off and drained", outlastsNodeFaults)
	It("a manager that is replaced under load drops no task, and repeats no call", restartsWhenBusy)
	It("repeated deliveries start one run each while the manager is killed", func(ctx context.Context) {
		startsOneRunEach(ctx, func(*harness.Space) corev1.Pod { return awaitManagers(ctx)[0] })
	})
	It("a second manager is refused, and says why", refusesSecondManager)
	It("a full disk is shown, reruns nothing, and is over when space returns", outlastsFullDisk)
	It("deleting a workflow clears a full disk, also while no manager runs", clearsFullDisk)
	It("what was orphaned while no manager ran does not go on", stopsOrphans)
})

var _ = Describe("On PostgreSQL with two managers", Ordered, ContinueOnFailure, func() {
	var database *postgres.Server
	var address string
	BeforeAll(func() { database, address = installOnPostgres() })

	It("losing the leader stalls work for at most 20 s", outlastsLeader)
	It("repeated deliveries start one run each while the leader is killed", func(ctx context.Context) {
		startsOneRunEach(ctx, leader)
	})
	It("a rolling upgrade drains the calls in flight, and repeats none", drainsCalls)
	It("every promise holds through a storm of faults", func(ctx context.Context) { weather(ctx, database) })
	It("another installation's journal is refused until it is adopted", func(ctx context.Context) {
		refusesForeignJournal(ctx, address)
	})
})

func setting(name string, otherwise int) int {
	GinkgoHelper()
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(otherwise)))
	Expect(err).NotTo(HaveOccurred(), name)
	return n
}

// try runs a program in the root of the checkout.
func try(program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = harness.Root(".")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func run(program string, args ...string) string {
	GinkgoHelper()
	out, err := try(program, args...)
	if err != nil {
		Fail(fmt.Sprintf("%s %s: %v: %s", program, args, err, out))
	}
	return out
}

// administer runs kubectl in Belay's own namespace, with the words of a line as its arguments.
func administer(line string, more ...string) string {
	GinkgoHelper()
	return run("kubectl", append(strings.Fields("--namespace "+system+" "+line), more...)...)
}

// awaitManagers waits until the Deployment has all its managers, ready and up to date.
func awaitManagers(ctx context.Context) (ready []corev1.Pod) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		var deployment appsv1.Deployment
		var pods corev1.PodList
		g.Expect(cluster.Client.Get(ctx, client.ObjectKey{Namespace: system, Name: "belay-manager"}, &deployment)).To(Succeed())
		g.Expect(cluster.Client.List(ctx, &pods, client.InNamespace(system), client.MatchingLabels(deployment.Spec.Selector.MatchLabels))).To(Succeed())
		want := *deployment.Spec.Replicas
		g.Expect(deployment.Status).To(And(HaveField("ObservedGeneration", deployment.Generation), HaveField("Replicas", want),
			HaveField("UpdatedReplicas", want), HaveField("ReadyReplicas", want)))
		ready = nil
		for _, pod := range pods.Items {
			if pod.DeletionTimestamp == nil && containerOf(pod) != "" && pod.Status.ContainerStatuses[0].Ready {
				ready = append(ready, pod)
			}
		}
		g.Expect(ready).To(HaveLen(int(want)))
	}).Should(Succeed())
	return ready
}

// containerOf returns the id of a Pod's container while that runs.
func containerOf(pod corev1.Pod) string {
	if statuses := pod.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].State.Running != nil {
		return statuses[0].ContainerID
	}
	return ""
}

// installOnPostgres follows docs/install.md, and afterwards puts the default installation back.
// It returns the server, and the URL of the journal for this process.
func installOnPostgres() (*postgres.Server, string) {
	ctx := context.Background()
	programs, err := filepath.EvalSymlinks(harness.Root("bin/postgres"))
	Expect(err).NotTo(HaveOccurred(), "run this suite through make")
	GinkgoT().Setenv("PATH", filepath.Dir(programs)+":"+os.Getenv("PATH"))
	server, err := postgres.New(ctx)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(server.Close)
	local, err := server.NewDatabase(ctx)
	Expect(err).NotTo(HaveOccurred())

	administer("create secret generic belay-journal --from-literal", "url="+expose(local))
	DeferCleanup(func(ctx context.Context) {
		administer("delete secret/belay-journal poddisruptionbudget/belay-manager --ignore-not-found")
		run("make", "deploy")
		awaitManagers(ctx)
	})
	// The manager on SQLite must be gone before one on another journal starts.
	administer("delete deployment belay-manager --cascade=foreground")
	run("bash", "-o", "pipefail", "-c", "helm template belay charts/belay --namespace "+system+
		" --set journal.driver=PostgreSQL,replicas=2,crds.install=false | kubectl apply --server-side --force-conflicts -f -")
	awaitManagers(ctx)
	return server, local
}

// expose relays a port that Pods can reach to the socket of a database, and returns its URL there.
func expose(local string) string {
	address, err := url.Parse(local)
	Expect(err).NotTo(HaveOccurred())
	socket := filepath.Join(address.Query().Get("host"), ".s.PGSQL."+address.Query().Get("port"))
	listener, err := net.Listen("tcp", cluster.Host+":0")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(listener.Close)
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for manager, err := listener.Accept(); err == nil; manager, err = listener.Accept() {
			if server, err := net.Dial("unix", socket); err != nil {
				_ = manager.Close()
			} else {
				go relay(server, manager)
				go relay(manager, server)
			}
		}
	}()
	address.Host, address.RawQuery = listener.Addr().String(), "sslmode=disable"
	return address.String()
}
