package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/minio/minio-go/v7"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/postgres"
	"belay.dev/belay/test/scripted"
)

// fixture is a folder of test/fixtures.
type fixture struct {
	dir     string
	objects []*unstructured.Unstructured
}

func readFixture(dir string) *fixture {
	f := &fixture{dir: dir}
	Expect(yaml.Unmarshal(f.file("objects.yaml"), &f.objects)).To(Succeed())
	return f
}

func (f *fixture) file(name string) []byte { return succeeded(os.ReadFile(filepath.Join(f.dir, name))) }

// fromSQLite has the next manager use a copy of the fixture's database.
func (f *fixture) fromSQLite(ctx context.Context) *journal.Journal {
	local.JournalDir = GinkgoT().TempDir()
	Expect(os.WriteFile(filepath.Join(local.JournalDir, "journal.db"), f.file("journal.db"), 0o600)).To(Succeed())
	j := succeeded(journal.OpenSQLite(ctx, local.JournalDir))
	// From format 3 on, the file names the cluster that wrote it, which this one is not.
	if owned := j.CheckOwner(ctx, ""); owned != nil {
		installation := succeeded(manager.Identify(ctx, local.Config, "belay-system"))
		Expect(j.Adopt(ctx, installation.ID())).To(Succeed())
	}
	return j
}

// fromBackup has the next manager use PostgreSQL, with the fixture's backup restored.
func (f *fixture) fromBackup(ctx context.Context, server *postgres.Server) *journal.Journal {
	local.JournalURL = succeeded(server.NewDatabase(ctx))
	j := succeeded(journal.OpenPostgres(ctx, local.JournalURL))
	succeeded(j.Restore(ctx, bytes.NewReader(f.file("backup.jsonl.gz")), false))
	return j
}

// space returns the fixture's namespace with a new model, and none of the fixture's objects yet.
func (f *fixture) space(ctx context.Context, script scripted.Script) *harness.Space {
	s := &harness.Space{Cluster: local.Cluster, Name: f.objects[0].GetNamespace(), Model: local.StartModel(script)}
	Expect(client.IgnoreAlreadyExists(s.Client.Create(ctx, namespaceNamed(s.Name)))).To(Succeed())
	s.Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}\n---\n" +
		"{apiVersion: v1, kind: Secret, metadata: {name: provider}, stringData: {key: " + harness.Key + "}}")
	return s
}

func namespaceNamed(name string) *corev1.Namespace {
	namespace := &corev1.Namespace{}
	namespace.Name = name
	return namespace
}

// putObjects stores the objects as they were, but with the addresses of this run's model and gateway.
func (f *fixture) putObjects(ctx context.Context, s *harness.Space) {
	for _, stored := range f.objects {
		object := stored.DeepCopy()
		if object.GroupVersionKind().Group == v1alpha1.GroupVersion.Group {
			// Today's CRDs must take it as a new object. An update would pass on the strength of the old value.
			anew := object.DeepCopy()
			anew.SetName("anew")
			Expect(s.Client.Create(ctx, anew, client.DryRunAll, client.FieldValidation("Strict"))).To(Succeed())
		}
		switch object.GetKind() {
		case "AgentModel":
			address := s.Model.BaseURL(scripted.Anthropic)
			Expect(unstructured.SetNestedField(object.Object, address, "spec", "baseURL")).To(Succeed())
		case "Pod":
			pointAtGateway(object)
		}
		putInEtcd(object)
	}
}

func pointAtGateway(object *unstructured.Unstructured) {
	var pod corev1.Pod
	Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod)).To(Succeed())
	env := pod.Spec.Containers[0].Env
	for i := range env {
		switch env[i].Name {
		case protocol.EnvGatewayURL:
			env[i].Value = local.GatewayURL
		case protocol.EnvGatewayCA:
			env[i].Value = string(gatewayCA())
		}
	}
	object.Object = succeeded(runtime.DefaultUnstructuredConverter.ToUnstructured(&pod))
}

// putInEtcd stores an object as an earlier version left it. The API server would give it a new UID.
func putInEtcd(object *unstructured.Unstructured) {
	GinkgoHelper()
	for _, kind := range fixtureKinds {
		if kind.kind != object.GetKind() {
			continue
		}
		key := path.Join("/registry", kind.folder, object.GetNamespace(), object.GetName())
		body := succeeded(json.Marshal(map[string][]byte{"key": []byte(key), "value": succeeded(object.MarshalJSON())}))
		response, err := http.Post(local.EtcdURL+"/v3/kv/put", "application/json", bytes.NewReader(body))
		Expect(response, err).To(HaveHTTPStatus(http.StatusOK))
		Expect(response.Body.Close()).To(Succeed())
	}
}

// deleteWork empties a fixture's namespace, which the next spec that opens the fixture uses again.
func deleteWork(ctx context.Context, s *harness.Space) {
	for _, kind := range []client.Object{&v1alpha1.AgentWorkflow{}, &v1alpha1.AgentTask{}, &v1alpha1.BackgroundJob{},
		&v1alpha1.AgentModel{}, &batchv1.Job{}, &corev1.Pod{}, &corev1.Event{}} {
		// Nothing here would take off the finalizer that a Job gets when its Pods are to be orphaned.
		Expect(s.Client.DeleteAllOf(ctx, kind, client.InNamespace(s.Name), client.PropagationPolicy("Background"))).
			To(Succeed())
	}
}

func (f *fixture) putVolumes(s *harness.Space) {
	Expect(os.RemoveAll(volumesOf(s))).To(Succeed())
	Expect(os.MkdirAll(volumesOf(s), 0o700)).To(Succeed())
	tar("-xzf", filepath.Join(f.dir, "volumes.tar.gz"), "-C", volumesOf(s))
}

func (f *fixture) putArchive(ctx context.Context, s3 *minio.Client) {
	folder := filepath.Join(f.dir, "archive")
	keys := succeeded(fs.Glob(os.DirFS(folder), "*/*/*/*.jsonl.gz"))
	Expect(keys).NotTo(BeEmpty())
	keys = append(keys, succeeded(fs.Glob(os.DirFS(folder), "*/*/*/packs/*"))...)
	for _, key := range keys {
		succeeded(s3.FPutObject(ctx, harness.S3Bucket, key, filepath.Join(folder, key), minio.PutObjectOptions{}))
	}
}

// clock returns one that starts just after the fixture was written, so that its timeouts and back-offs stand as
// they did then.
func (f *fixture) clock() *hastyClock {
	var newest time.Time
	for _, object := range f.objects {
		if created := object.GetCreationTimestamp().Time; created.After(newest) {
			newest = created
		}
	}
	clock := &hastyClock{}
	clock.skip(time.Until(newest.Add(time.Minute)))
	return clock
}

// tasks returns the fixture's AgentTasks, by name.
func (f *fixture) tasks() map[string]v1alpha1.AgentTask {
	tasks := map[string]v1alpha1.AgentTask{}
	for _, object := range f.objects {
		if object.GetKind() == v1alpha1.KindTask {
			var task v1alpha1.AgentTask
			Expect(json.Unmarshal(succeeded(object.MarshalJSON()), &task)).To(Succeed())
			tasks[task.Name] = task
		}
	}
	return tasks
}
