// Package harness runs Belay for tests: on the real local cluster, or on envtest with the manager and
// the runners in the test's own process. A Space gives a spec a namespace and a scripted model on either.
package harness

import (
	"os"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
)

// Cluster is a Kubernetes with Belay in it.
type Cluster struct {
	Config    *rest.Config
	Client    client.WithWatch
	Clientset *kubernetes.Clientset
	// Host is the address of this process, as the manager and the Pods reach it.
	Host string

	// hooksAddress is where a Local serves webhooks.
	hooksAddress string
}

// Real returns the local cluster. The test must run under "hack/cluster exec".
func Real() *Cluster {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	Expect(err).NotTo(HaveOccurred(), "run this suite through make")
	const host = "10.99.0.1"
	Expect(config.Host).To(ContainSubstring(host), "this suite runs only on the cluster of hack/cluster")
	return newCluster(config, host)
}

func newCluster(config *rest.Config, host string) *Cluster {
	config.QPS = -1
	scheme := runtime.NewScheme()
	Expect(clientgoscheme.AddToScheme(scheme)).To(Succeed())
	Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
	c, err := client.NewWithWatch(config, client.Options{Scheme: scheme})
	Expect(err).NotTo(HaveOccurred())
	return &Cluster{Config: config, Client: c, Clientset: kubernetes.NewForConfigOrDie(config), Host: host}
}
