package kubeclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"belay.dev/belay/internal/protocol"
)

// UsageQuery asks for the ledger's sums over the days from From to To, both included.
type UsageQuery struct {
	From, To time.Time
	By       []protocol.Grouping
}

// Usage reads the namespace's ledger. Every row names the namespace.
func (c *Client) Usage(ctx context.Context, query UsageQuery) (rows []protocol.UsageRow, err error) {
	token, err := c.token(ctx, reader)
	if err != nil {
		return nil, err
	}
	request := c.gatewayRequest(http.MethodGet, protocol.UsagePath).
		SetHeader(protocol.HeaderToken, token).
		Param("from", query.From.Format(time.DateOnly)).
		Param("to", query.To.Format(time.DateOnly))
	for _, by := range query.By {
		request.Param("by", string(by))
	}
	body, err := request.DoRaw(ctx)
	if err != nil {
		return nil, c.gatewayError(err, body, errors.New("the manager is too old to keep a ledger"))
	}
	err = json.Unmarshal(body, &rows)
	return rows, err
}

// UsageEverywhere reads the ledgers of all namespaces in which the user has the view role, and names the others.
func (c *Client) UsageEverywhere(
	ctx context.Context, query UsageQuery,
) (rows []protocol.UsageRow, forbidden []string, err error) {
	const atOnce = 8
	namespaces, err := c.Namespaces(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("listing the namespaces; without that right, name one with --namespace: %w", err)
	}
	found, refused := make([][]protocol.UsageRow, len(namespaces)), make([]bool, len(namespaces))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, namespace := range namespaces {
		group.Go(func() (err error) {
			found[i], err = c.In(namespace).Usage(ctx, query)
			refused[i] = apierrors.IsForbidden(err)
			// A namespace without the reader's account has never had a workflow.
			if refused[i] || errors.Is(err, errNoHistory) {
				return nil
			}
			return err
		})
	}
	err = group.Wait()
	for i, namespace := range namespaces {
		if refused[i] {
			forbidden = append(forbidden, namespace)
		}
	}
	return slices.Concat(found...), forbidden, err
}
