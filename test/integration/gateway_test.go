package integration

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// standIn applies a task and takes the place of its runner, with all that a shell in the Pod would have.
func standIn(ctx context.Context, s *harness.Space) protocol.Session {
	GinkgoHelper()
	clients := make(chan *protocol.Client, 8)
	local.Kubelet.SetHook(s.Name, func(_ *corev1.Pod, gateway *protocol.Client, _ func()) bool { clients <- gateway; return false })
	s.Apply(lone("a", "description: Work., agent: {}"))
	var gateway *protocol.Client
	Eventually(clients).Should(Receive(&gateway))
	var leases protocol.Leases
	Eventually(func() (held []string, err error) { leases, err = gateway.Sync(ctx, nil); return leases.Held, err }).Should(HaveLen(1))
	return protocol.Session{Client: gateway, Lease: leases.Held[0]}
}

var _ = Describe("The gateway", Label("race"), func() {
	var (
		s, other     *harness.Space
		mine, theirs protocol.Session
	)
	BeforeEach(func(ctx context.Context) {
		s, other = local.Space(done), local.Space(done)
		mine, theirs = standIn(ctx, s), standIn(ctx, other)
	})
	send := func(method, path, header, token string) (int, string) {
		GinkgoHelper()
		request, err := http.NewRequest(method, local.GatewayURL+path, strings.NewReader("{}"))
		Expect(err).NotTo(HaveOccurred())
		request.Header.Set(header, token)
		response, err := mine.Client.Transport.RoundTrip(request)
		Expect(err).NotTo(HaveOccurred())
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		Expect(err).NotTo(HaveOccurred())
		return response.StatusCode, string(body)
	}
	status := func(code int, _ string) int { return code }

	It("takes a token only for its own Pod's current tasks", func(ctx context.Context) {
		stolen := protocol.Session{Client: mine.Client, Lease: theirs.Lease}
		Expect(stolen.Load(ctx)).Error().To(MatchError(protocol.ErrLeaseLost))
		Expect(stolen.Ask(ctx, protocol.Request{Key: protocol.KeyEnd, Finish: &protocol.Finish{}})).Error().To(MatchError(protocol.ErrLeaseLost))

		Expect(mine.Ask(ctx, protocol.Request{Key: protocol.KeyEnd, Finish: &protocol.Finish{Output: "first"}})).Error().NotTo(HaveOccurred())
		s.AwaitTask("a", v1alpha1.Completed)
		Expect(mine.Append(ctx, protocol.Entry{Seq: 1, Kind: protocol.EntryUser})).To(MatchError(protocol.ErrLeaseLost))
		Expect(other.Task("a").Status.Phase).NotTo(Equal(v1alpha1.Completed))
	})

	It("refuses tokens of other audiences, of no Pod, and made up", func(ctx context.Context) {
		token := func(audiences ...string) string {
			request, err := s.Clientset.CoreV1().ServiceAccounts(s.Name).CreateToken(ctx, "default",
				&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}, metav1.CreateOptions{})
			Expect(err).NotTo(HaveOccurred())
			return request.Status.Token
		}
		for token, want := range map[string]int{"": 401, "made-up": 401, token(): 401, s.ReaderToken(): 401, token(protocol.Audience): 403} {
			Expect(status(send("POST", "/v1/sync", "Authorization", "Bearer "+token))).To(Equal(want))
		}
		own, _ := mine.Client.Token()
		history := protocol.HistoryPath + string(s.Task("a").UID)
		for token, want := range map[string]int{own: 401, token(protocol.ReaderAudience): 403, other.ReaderToken(): 404, s.ReaderToken(): 200} {
			Expect(status(send("GET", history, protocol.HeaderToken, token))).To(Equal(want))
		}
	})

	It("lets a runner forge no state, Event, tool or model", func(ctx context.Context) {
		for _, forged := range []protocol.Entry{
			{Seq: 1, Kind: protocol.RecordState, Data: json.RawMessage(`{"root":{"phase":"Completed"}}`)},
			{Seq: 1, Kind: protocol.RecordOutput}, {Seq: 0, Kind: protocol.EntryUser}, {Seq: 1, Kind: protocol.EntryRecovery, Reason: "Completed"},
		} {
			Expect(mine.Append(ctx, forged)).To(MatchError(ContainSubstring("not one that a runner may write")))
		}
		Expect(mine.Ask(ctx, protocol.Request{Key: "k", TaskCreate: &protocol.TaskCreate{Subject: "x"}})).To(HaveField("IsError", true))
		Expect(mine.Ask(ctx, protocol.Request{Key: protocol.KeyEnd, Finish: &protocol.Finish{Output: strings.Repeat("x", protocol.MaxOutput+1)}})).
			Error().To(MatchError(ContainSubstring("the limit is 1048576")))

		s.SetModel("costly", s.Model, "Anthropic", "")
		token, _ := mine.Client.Token()
		models := "/v1/leases/" + mine.Lease + "/models/"
		Expect(status(send("POST", models+"costly/v1/messages", "Authorization", "Bearer "+token))).To(Equal(403))
		Expect(status(send("POST", models+"default/v1/organizations/api_keys", "Authorization", "Bearer "+token))).To(Equal(404))
		Expect(s.Model.Count()).To(BeZero())
	})
})

var _ = It("A lease whose model has gone is held back, and does not fail its Pod's poll", func(ctx context.Context) {
	s := local.Space(done)
	gateway := standIn(ctx, s).Client
	poll := func(ctx context.Context) ([]protocol.Assignment, error) {
		leases, err := gateway.Sync(ctx, nil)
		return leases.New, err
	}
	Expect(s.Client.Delete(ctx, harness.Get(s, "default", &v1alpha1.AgentModel{}))).To(Succeed())
	Eventually(ctx, poll).WithTimeout(harness.Patience).Should(BeEmpty())
	s.SetModel("default", s.Model, scripted.Anthropic, "")
	Eventually(ctx, poll).WithTimeout(harness.Patience).Should(HaveLen(1))
}, NodeTimeout(3*harness.Patience))
