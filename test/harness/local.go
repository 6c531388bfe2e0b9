package harness

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"os"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/manager/journal"
)

// Local is an API server from envtest, with the real manager and the real runners in this process.
// It has no scheduler, no garbage collector and no Job controller.
type Local struct {
	*Cluster
	Kubelet *Kubelet
	// Journal is the running manager's, and JournalDir where it is kept.
	Journal    *journal.Journal
	JournalDir string
	// GatewayURL stays the same when the manager restarts.
	GatewayURL string
	// Configure, if set, changes the options of the managers that start from now on.
	Configure func(*manager.Options)
	// JournalURL, if set, has those managers use PostgreSQL in place of JournalDir.
	JournalURL string
	// EtcdURL is where the API server stores its objects.
	EtcdURL string

	address string
	stop    func()
}

// StartLocal starts it all until the suite or spec that calls it ends.
func StartLocal() *Local {
	GinkgoHelper()
	handler := slog.NewTextHandler(GinkgoWriter, &slog.HandlerOptions{Level: slog.LevelWarn})
	slog.SetDefault(slog.New(handler))
	logf.SetLogger(logr.FromSlogHandler(handler))
	Expect(os.Getenv("KUBEBUILDER_ASSETS")).NotTo(BeEmpty(), "run this suite through make test")

	env := &envtest.Environment{UseExistingCluster: new(false), ErrorIfCRDPathMissing: true,
		CRDDirectoryPaths: []string{Root("config/crd/bases")}}
	// Tokens are bound to a Pod's ServiceAccount, and nothing here would take a claim's finalizer off.
	env.ControlPlane.GetAPIServer().Configure().Set("disable-admission-plugins", "StorageObjectInUseProtection")
	env.ControlPlaneStartTimeout, env.ControlPlaneStopTimeout, env.CRDInstallOptions.MaxTime = Patience, Patience, Patience
	config, err := env.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(env.Stop)

	l := &Local{Cluster: newCluster(config, "127.0.0.1"), JournalDir: GinkgoT().TempDir(), address: "127.0.0.1:0"}
	l.EtcdURL = env.ControlPlane.Etcd.URL.String()
	Expect(l.Client.Create(context.Background(), &corev1.Namespace{Name: "belay-system"})).To(Succeed())
	l.installPolicies(context.Background())
	l.StartManager()
	DeferCleanup(l.StopManager)
	l.Kubelet = startKubelet(l.Cluster)
	return l
}

// StartManager starts a manager on JournalDir, unless one runs.
func (l *Local) StartManager() {
	GinkgoHelper()
	if l.stop != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	listener, err := net.Listen("tcp", l.address)
	Expect(err).NotTo(HaveOccurred())
	l.address = listener.Addr().String()
	l.GatewayURL = "https://" + l.address
	installation, err := manager.Identify(ctx, l.Config, "belay-system")
	Expect(err).NotTo(HaveOccurred())
	l.Journal, err = journal.Open(ctx, journal.Location{URL: l.JournalURL, Dir: l.JournalDir}, installation)
	Expect(err).NotTo(HaveOccurred())
	options := manager.Options{Config: l.Config, Journal: l.Journal, Namespace: "belay-system", RunnerImage: "localhost/belay-runner:dev",
		Gateway: listener, GatewayURL: l.GatewayURL, MetricsAddress: "0", ProbeAddress: "0", Clock: clock.RealClock{}}
	options.Installation = installation
	options.NotifyAllowed = Loopback
	options.Hooks, err = net.Listen("tcp", cmp.Or(l.hooksAddress, "127.0.0.1:0"))
	Expect(err).NotTo(HaveOccurred())
	l.hooksAddress = options.Hooks.Addr().String()
	if l.Configure != nil {
		l.Configure(&options)
	}
	stopped := make(chan error, 1)
	go func() { stopped <- manager.Run(ctx, options) }()
	l.stop = func() {
		cancel()
		Eventually(stopped).Should(Receive(Succeed()))
		_ = listener.Close() // a manager that never came to serve has left it open
		_ = options.Hooks.Close()
		Expect(options.Journal.Close()).To(Succeed())
	}
}

// StopManager stops the manager as SIGTERM does.
func (l *Local) StopManager() {
	if stop := l.stop; stop != nil {
		l.stop = nil
		stop()
	}
}
