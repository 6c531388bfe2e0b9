package kubeclient_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/protocol"
)

// These specs run on a real API server with no manager. They write status themselves, and play the gateway.

func TestKubeclient(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	RunSpecs(t, "Kubeclient")
}

var (
	ctx    = context.Background()
	config *rest.Config
	admin  client.Client
	// c works in a namespace of the spec's own, and its requests to the gateway go to gateway.
	c       *kubeclient.Client
	gateway http.HandlerFunc
)

var _ = BeforeSuite(func() {
	env := &envtest.Environment{
		UseExistingCluster:       new(false),
		CRDDirectoryPaths:        []string{"../../../config/crd/bases"},
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: time.Minute},
		ControlPlaneStartTimeout: time.Minute,
		ControlPlaneStopTimeout:  time.Minute,
	}
	config = must(env.Start())
	DeferCleanup(env.Stop)
	admin = must(client.New(config, client.Options{}))
	Expect(v1alpha1.AddToScheme(admin.Scheme())).To(Succeed())
})

var _ = BeforeEach(func() {
	namespace := &corev1.Namespace{GenerateName: "test-"}
	Expect(admin.Create(ctx, namespace)).To(Succeed())
	reader := &corev1.ServiceAccount{Namespace: namespace.Name, Name: protocol.Reader}
	Expect(admin.Create(ctx, reader)).To(Succeed())
	gateway = nil
	proxied := rest.CopyConfig(config)
	proxied.Wrap(func(apiServer http.RoundTripper) http.RoundTripper { return serviceProxy{apiServer} })
	c = must(kubeclient.New(proxied, namespace.Name, "belay-system"))
})

// serviceProxy stands in for the API server's proxy while the spec has a gateway.
type serviceProxy struct{ apiServer http.RoundTripper }

func (p serviceProxy) RoundTrip(r *http.Request) (*http.Response, error) {
	if gateway == nil || !strings.Contains(r.URL.Path, "/belay-system/services/https:belay-gateway:443/proxy/") {
		return p.apiServer.RoundTrip(r)
	}
	recorder := httptest.NewRecorder()
	gateway(recorder, r)
	return recorder.Result(), nil
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// apply applies one of Belay's objects as "kubectl belay run" does.
func apply(kind, name, spec string) client.Object {
	GinkgoHelper()
	object := &unstructured.Unstructured{}
	text := "{apiVersion: belay.dev/v1alpha1, kind: " + kind + ", metadata: {name: " + name + "}, spec: {" + spec + "}}"
	Expect(yaml.Unmarshal([]byte(text), object)).To(Succeed())
	Expect(c.Apply(ctx, object)).To(Succeed())
	return must(kubeclient.Typed(object))
}

const twoTasks = "tasks: [{name: a, description: A., human: true}, {name: b, description: B., human: true}]"

func workflow(more string) client.Object {
	return apply(v1alpha1.KindWorkflow, "wf", twoTasks+", "+more)
}

func merge(patch string) client.Patch {
	return client.RawPatch(types.MergePatchType, must(yaml.YAMLToJSON([]byte(patch))))
}

// setStatus merges fields into the status of an object's first generation.
func setStatus(object client.Object, fields string) {
	GinkgoHelper()
	Expect(admin.Status().Patch(ctx, object, merge("status: {observedGeneration: 1, "+fields+"}"))).To(Succeed())
}

// addRound makes an AgentTask of a workflow's task, as the controller would.
func addRound(root client.Object, id, round, status string) *v1alpha1.AgentTask {
	GinkgoHelper()
	owner := metav1.NewControllerRef(root, v1alpha1.GroupVersion.WithKind(v1alpha1.KindWorkflow))
	task := &v1alpha1.AgentTask{
		Namespace: c.Namespace,
		Name:      root.GetName() + "-" + id + round,
		Labels: map[string]string{
			v1alpha1.LabelScope: string(root.GetUID()), v1alpha1.LabelTask: id, v1alpha1.LabelRound: round},
		OwnerReferences: []metav1.OwnerReference{*owner},
		Spec:            v1alpha1.AgentTaskSpec{Work: v1alpha1.Work{Description: "Go.", Human: true}},
	}
	Expect(admin.Create(ctx, task)).To(Succeed())
	setStatus(task, status)
	return task
}
