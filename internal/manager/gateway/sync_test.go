package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/archive"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/manager/modelcall/agentmodel"
	"belay.dev/belay/internal/manager/store"
	"belay.dev/belay/internal/protocol"
)

// oneRunner is a gateway with one workflow and its one runner Pod, whose token the API server accepts.
type oneRunner struct {
	*Gateway
	client  *protocol.Client
	version int64
}

const testScope, testPod = "scope", "pod"

func startOneRunner(ctx context.Context) *oneRunner {
	scheme := k8sruntime.NewScheme()
	Expect(corev1.AddToScheme(scheme)).To(Succeed())
	Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
	review := func(_ context.Context, _ client.WithWatch, object client.Object, _ ...client.CreateOption) error {
		object.(*authenticationv1.TokenReview).Status = authenticationv1.TokenReviewStatus{
			Authenticated: true, Audiences: []string{protocol.Audience},
			User: authenticationv1.UserInfo{
				Username: "system:serviceaccount:team:default",
				Extra: map[string]authenticationv1.ExtraValue{
					"authentication.kubernetes.io/pod-name": {testPod}, "authentication.kubernetes.io/pod-uid": {testPod},
				},
			},
		}
		return nil
	}
	runner := &corev1.Pod{
		Namespace: "team", Name: testPod, UID: testPod, Labels: map[string]string{v1alpha1.LabelScope: testScope},
		OwnerReferences: []metav1.OwnerReference{{Kind: v1alpha1.KindWorkflow, UID: testScope, Controller: new(true)}}}
	api := fake.NewClientBuilder().WithScheme(scheme).WithInterceptorFuncs(interceptor.Funcs{Create: review}).WithObjects(
		runner,
		&v1alpha1.AgentModel{Namespace: "team", Name: "default"},
	).Build()
	j, err := journal.OpenSQLite(ctx, GinkgoT().TempDir())
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(j.Close)

	quota := memory.NewQuota(memory.DefaultLimit)
	files := store.New(j, nil, store.Limits{}, clock.RealClock{})
	g := New(api, j, archive.New(j, nil, clock.RealClock{}), files, agentmodel.NewResolver(api, api), quota, clock.RealClock{})
	server := httptest.NewServer(g.routes())
	DeferCleanup(func(ctx context.Context) {
		g.stopAccepting()
		g.proxy.Drain(ctx)
		server.Close()
	})
	token := func() (string, error) { return "token", nil }
	return &oneRunner{Gateway: g, client: &protocol.Client{URL: server.URL, Transport: server.Client().Transport, Token: token}}
}

func (r *oneRunner) commit(ctx context.Context, c journal.Commit) {
	GinkgoHelper()
	c.Scope = journal.Scope{ID: testScope, Namespace: "team", Version: r.version}
	Expect(r.journal.Commit(ctx, c)).To(Succeed())
	r.version++
}

// finish records the outputs of tasks, and returns their results.
func (r *oneRunner) finish(ctx context.Context, outputs ...string) (results []protocol.Result) {
	for i, output := range outputs {
		name := fmt.Sprint("blocker-", i)
		data, err := json.Marshal(protocol.Output{Text: output})
		Expect(err).NotTo(HaveOccurred())
		r.commit(ctx, journal.Commit{Records: []protocol.Record{{RunID: name, Kind: protocol.RecordOutput, Data: data}}})
		results = append(results, protocol.Result{Task: name, RunID: name})
	}
	return results
}

func (r *oneRunner) grant(ctx context.Context, id string, a protocol.Assignment) protocol.Session {
	a.Lease = id
	r.commit(ctx, journal.Commit{Grant: []journal.Lease{{
		Scope: testScope, Run: id, ID: id, Pod: testPod,
		Assignment: journal.Assignment{Assignment: a, Root: journal.Object{Namespace: "team"}, Model: "default"},
	}}})
	return protocol.Session{Client: r.client, Lease: id}
}

// takeAllMemory reserves all that large requests share, as another workflow's huge resume would.
func (r *oneRunner) takeAllMemory(ctx context.Context) *memory.Reservation {
	room := r.memory.NewReservation("another scope")
	Expect(room.Resize(ctx, memory.DefaultLimit)).To(Succeed())
	return room
}

func (r *oneRunner) beats(ctx context.Context) (int64, error) {
	beats, err := r.journal.Beats(ctx, testScope)
	return beats[testPod], err
}

func inBackground[T any](work func() (T, error)) <-chan T {
	done := make(chan T, 1)
	go func() {
		if result, err := work(); err == nil {
			done <- result
		}
	}()
	return done
}

var _ = Describe("Under load", func() {
	const patience = 4 * protocol.Heartbeat
	var r *oneRunner
	BeforeEach(func(ctx context.Context) { r = startOneRunner(ctx) })
	megabyte := strings.Repeat("x", protocol.MaxOutput)
	command := protocol.Agent{Command: []string{"true"}}

	It("a poll is answered although its Pod and its workflow have all the requests open that they may", func(ctx context.Context) {
		r.grant(ctx, "lease", protocol.Assignment{})
		for {
			if _, err := r.memory.Admit(testScope); err != nil {
				break
			}
		}
		open := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil)
		open.Header.Set("Authorization", "Bearer token")
		open.ContentLength = protocol.MaxBody
		for range bytesInFlight / protocol.MaxBody {
			Expect(r.auth.pod(open)).Error().NotTo(HaveOccurred())
		}
		poll := inBackground(func() (protocol.Leases, error) { return r.client.Sync(ctx, nil) })
		Eventually(poll, patience).Should(Receive(HaveField("New", HaveLen(1))))
	})

	It("a runner's heartbeats go on while its hand-over waits", func(ctx context.Context) {
		r.grant(ctx, "lease", protocol.Assignment{Agent: command, Upstream: r.finish(ctx, megabyte, megabyte)})
		others := r.takeAllMemory(ctx)
		poll := inBackground(func() (protocol.Leases, error) { return r.client.Sync(ctx, nil) })
		Eventually(ctx, r.beats).WithTimeout(patience).Should(BeNumerically(">", 1))
		Expect(poll).NotTo(Receive())
		others.Release()
		Eventually(poll, patience).Should(Receive(HaveField("New", HaveLen(1))))
	})

	It("large hand-overs are spread over several polls, and all arrive whole", func(ctx context.Context) {
		upstream := r.finish(ctx, megabyte, megabyte, megabyte)
		for i := range 5 {
			r.grant(ctx, fmt.Sprint(i), protocol.Assignment{Agent: command, Upstream: upstream})
		}
		var held []string
		for len(held) < 5 {
			leases, err := r.client.Sync(ctx, held)
			Expect(len(leases.New), err).To(BeElementOf(1, 2, 3))
			for _, a := range leases.New {
				Expect(a.Upstream[2].Output).To(Equal(megabyte))
				held = append(held, a.Lease)
			}
			Expect(leases.Held).To(ConsistOf(held))
		}
	})

	It("a reader of many large outputs gets its share of each, and no more of them is decoded", func(ctx context.Context) {
		// Each output is cut at another place within an escape or a character.
		outputs := make([]string, 32)
		for i := range outputs {
			outputs[i] = strings.Repeat("x", i) + strings.Repeat([]string{"\x01", "\"🧗"}[i/16], protocol.MaxOutput/8)
		}
		r.grant(ctx, "lease", protocol.Assignment{Upstream: r.finish(ctx, outputs...)})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		leases, err := r.client.Sync(ctx, nil)
		runtime.ReadMemStats(&after)
		Expect(leases.New, err).To(HaveLen(1))
		for i, result := range leases.New[0].Upstream {
			Expect(result.Cut && strings.HasPrefix(outputs[i], result.Output)).To(BeTrue())
			Expect(len(result.Output)).To(BeNumerically("~", modelHandOver/len(outputs), 64))
		}
		Expect(after.TotalAlloc - before.TotalAlloc).To(BeNumerically("<", 16*protocol.MaxOutput))
	})

	It("large writes and resumes wait for memory, and ordinary ones do not", func(ctx context.Context) {
		large := protocol.Entry{Seq: 1, Kind: protocol.EntryUser, Text: strings.Repeat(megabyte, 3)}
		resumed, writing := r.grant(ctx, "resumed", protocol.Assignment{}), r.grant(ctx, "writing", protocol.Assignment{})
		Expect(resumed.Append(ctx, large)).To(Succeed())
		others := r.takeAllMemory(ctx)
		load := inBackground(func() (protocol.History, error) { return resumed.Load(ctx) })
		write := inBackground(func() (bool, error) { return true, writing.Append(ctx, large) })

		ordinary := r.grant(ctx, "ordinary", protocol.Assignment{})
		Expect(ordinary.Append(ctx, protocol.Entry{Seq: 1, Kind: protocol.EntryUser, Text: megabyte})).To(Succeed())
		Expect(ordinary.Load(ctx)).To(HaveField("Entries", HaveLen(1)))
		Consistently(func() int { return len(load) + len(write) }).Should(BeZero())
		others.Release()
		Eventually(load, patience).Should(Receive(HaveField("Entries", HaveLen(1))))
		Eventually(write, patience).Should(Receive())
	})
})
