package kubeclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"belay.dev/belay/internal/protocol"
)

const (
	gatewayService = "https:belay-gateway:443"
	// tokenLife is the shortest that Kubernetes allows.
	tokenLife = 10 * time.Minute
)

var errUnreachable = errors.New("the gateway cannot be reached")

// ManagerVersion returns the version of the manager that serves the gateway.
func (c *Client) ManagerVersion(ctx context.Context) (string, error) {
	body, err := c.gatewayRequest(protocol.VersionPath).DoRaw(ctx)
	if err != nil {
		return "", c.gatewayError(err, body, errors.New("the manager is too old to tell its version"))
	}
	var reply protocol.Version
	err = json.Unmarshal(body, &reply)
	return reply.Version, err
}

// gatewayRequest starts a GET that reaches the gateway through the API server's service proxy.
func (c *Client) gatewayRequest(path ...string) *rest.Request {
	return c.core.RESTClient().Get().
		Namespace(c.system).Resource("services").Name(gatewayService).SubResource("proxy").Suffix(path...)
}

// gatewayError says why such a request failed. It returns notFound if that is the gateway's own answer.
func (c *Client) gatewayError(err error, body []byte, notFound error) error {
	answer, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return fmt.Errorf("%w: %w", errUnreachable, err)
	}
	// The API server's own refusals are a Status, and the gateway's are plain text.
	var status metav1.Status
	fromGateway := json.Unmarshal(body, &status) != nil
	cause := cmp.Or(status.Message, protocol.Cut(strings.TrimSpace(string(body)), 512))
	switch {
	case answer.Status().Code >= http.StatusInternalServerError:
		return fmt.Errorf("%w; is the manager in namespace %s running? %s", errUnreachable, c.system, cause)
	case fromGateway && apierrors.IsNotFound(err):
		return notFound
	case fromGateway:
		return fmt.Errorf("the gateway refused: %s", cause)
	}
	return fmt.Errorf("reaching the manager in namespace %s; "+
		"if Belay is installed in another, set --belay-namespace: %s", c.system, cause)
}

// readerToken is the token with which the gateway lets a user read one namespace's journals.
type readerToken struct {
	sync.Mutex
	value string
	made  time.Time
}

func (c *Client) readerToken(ctx context.Context) (string, error) {
	c.token.Lock()
	defer c.token.Unlock()
	if time.Since(c.token.made) <= tokenLife/2 {
		return c.token.value, nil
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences:         []string{protocol.ReaderAudience},
		ExpirationSeconds: new(int64(tokenLife.Seconds())),
	}}
	accounts := c.core.ServiceAccounts(c.Namespace)
	granted, err := accounts.CreateToken(ctx, protocol.Reader, request, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) {
		return "", fmt.Errorf("%w in namespace %s, which has no ServiceAccount %s; does the manager watch it?",
			errNoHistory, c.Namespace, protocol.Reader)
	}
	if err != nil {
		return "", fmt.Errorf("reading the journal takes the view role in namespace %s: %w", c.Namespace, err)
	}
	c.token.value = granted.Status.Token
	// Without its monotonic reading, the time also counts while the user's computer sleeps.
	c.token.made = time.Now().Round(0)
	return c.token.value, nil
}
