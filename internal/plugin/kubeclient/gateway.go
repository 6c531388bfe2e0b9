package kubeclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"belay.dev/belay/internal/protocol"
)

const gatewayService = "https:belay-gateway:443"

var errUnreachable = errors.New("the gateway cannot be reached")

// ManagerVersion returns the version of the manager that serves the gateway.
func (c *Client) ManagerVersion(ctx context.Context) (string, error) {
	body, err := c.gatewayRequest(http.MethodGet, protocol.VersionPath).DoRaw(ctx)
	if err != nil {
		return "", c.gatewayError(err, body, errors.New("the manager is too old to tell its version"))
	}
	var reply protocol.Version
	err = json.Unmarshal(body, &reply)
	return reply.Version, err
}

// gatewayRequest starts a request that reaches the gateway through the API server's service proxy.
func (c *Client) gatewayRequest(method string, path ...string) *rest.Request {
	return c.core.RESTClient().Verb(method).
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
