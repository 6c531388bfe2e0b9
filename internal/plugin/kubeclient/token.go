package kubeclient

import (
	"context"
	"fmt"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/internal/protocol"
)

// tokenLife is the shortest that Kubernetes allows.
const tokenLife = 10 * time.Minute

// account is a ServiceAccount whose token shows the gateway that a user has a role in a namespace.
type account struct {
	name string
	// need says, for people, what takes which role.
	need string
}

var (
	reader   = account{protocol.Reader, "reading the journal takes the view role"}
	fileUser = account{protocol.FileUser, "reading or adding a workspace's files takes the edit role"}
)

// tokens holds the last token of each account of one namespace.
type tokens struct {
	sync.Mutex
	last map[account]madeToken
}

type madeToken struct {
	value string
	made  time.Time
}

func newTokens() *tokens { return &tokens{last: map[account]madeToken{}} }

func (c *Client) token(ctx context.Context, of account) (string, error) {
	c.tokens.Lock()
	defer c.tokens.Unlock()
	if last := c.tokens.last[of]; time.Since(last.made) <= tokenLife/2 {
		return last.value, nil
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		Audiences:         []string{protocol.ReaderAudience},
		ExpirationSeconds: new(int64(tokenLife.Seconds())),
	}}
	accounts := c.core.ServiceAccounts(c.Namespace)
	granted, err := accounts.CreateToken(ctx, of.name, request, metav1.CreateOptions{})
	if apierrors.IsForbidden(err) {
		// An approver has an account of their own, with which the gateway lets them read the evidence.
		evidence, notApprover := accounts.CreateToken(ctx, protocol.EvidenceUser, request, metav1.CreateOptions{})
		if notApprover == nil {
			granted, err = evidence, nil
		}
	}
	if apierrors.IsNotFound(err) {
		return "", fmt.Errorf("%w in namespace %s, which has no ServiceAccount %s; does the manager watch it?",
			errNoHistory, c.Namespace, of.name)
	}
	if err != nil {
		return "", fmt.Errorf("%s in namespace %s: %w", of.need, c.Namespace, err)
	}
	// Without its monotonic reading, the time also counts while the user's computer sleeps.
	c.tokens.last[of] = madeToken{value: granted.Status.Token, made: time.Now().Round(0)}
	return granted.Status.Token, nil
}
