package kubeclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/protocol"
)

// Store is the manager's store of one workflow or lone task. It implements snapshot.Remote.
type Store struct {
	client *Client
	scope  string
}

// StoreOf returns the store that has the files of a workflow or a task.
func (c *Client) StoreOf(object client.Object) Store {
	return Store{client: c, scope: string(scopeOf(object))}
}

// NotStarted reports whether a request to a Store has failed because the manager has not taken up the work yet.
func NotStarted(err error) bool { return errors.Is(err, errNoHistory) }

// Versions returns the stored files from before and after the work of a workflow or a task.
func (c *Client) Versions(ctx context.Context, object client.Object) (protocol.Versions, error) {
	return c.versions(ctx, object, "task")
}

// versions names a task in the given parameter.
func (c *Client) versions(
	ctx context.Context, object client.Object, parameter string,
) (versions protocol.Versions, err error) {
	store := c.StoreOf(object)
	request := c.gatewayRequest(http.MethodGet, protocol.FilesPath, store.scope)
	if ownerOf(object) != nil {
		request.Param(parameter, object.GetName())
	}
	body, err := store.send(ctx, request, fmt.Errorf("%w of this object", errNoHistory))
	if err != nil {
		return versions, unlessNew(object, err)
	}
	return versions, json.Unmarshal(body, &versions)
}

func (s Store) request(method string, path ...string) *rest.Request {
	return s.client.gatewayRequest(method, append([]string{protocol.FilesPath, s.scope, "store"}, path...)...)
}

func (s Store) send(ctx context.Context, request *rest.Request, notFound error) ([]byte, error) {
	token, err := s.client.token(ctx, fileUser)
	if err != nil {
		return nil, err
	}
	body, err := request.SetHeader(protocol.HeaderToken, token).DoRaw(ctx)
	if err != nil {
		return nil, s.client.gatewayError(err, body, notFound)
	}
	return body, nil
}

func (s Store) post(ctx context.Context, path string, body []byte) ([]byte, error) {
	return s.send(ctx, s.request(http.MethodPost, path).Body(body), fmt.Errorf("%w of this object", errNoHistory))
}

// ListPacks returns the packs whose numbers are above the given one.
func (s Store) ListPacks(ctx context.Context, after int64) (page protocol.PackList, err error) {
	body, err := s.post(ctx, "list", strconv.AppendInt(nil, after, 10))
	if err != nil {
		return page, err
	}
	return page, json.Unmarshal(body, &page)
}

// ReadPack returns a part of a pack.
func (s Store) ReadPack(ctx context.Context, digest string, offset int64, part []byte) error {
	request := s.request(http.MethodGet, "packs", digest).
		Param("offset", strconv.FormatInt(offset, 10)).
		Param("length", strconv.Itoa(len(part)))
	missing := &protocol.RefusedError{
		Status: protocol.StatusPackMissing, Message: fmt.Sprintf("the store has lost pack %.12s", digest),
	}
	sent, err := s.send(ctx, request, missing)
	if err == nil && copy(part, sent) < len(part) {
		err = fmt.Errorf("the store sent %d bytes of pack %.12s instead of %d", len(sent), digest, len(part))
	}
	return err
}

// PutPack returns once a pack is durable.
func (s Store) PutPack(ctx context.Context, pack []byte) error {
	_, err := s.post(ctx, "packs", pack)
	return err
}

// CheckPack has the manager read a pack back, and mark it if it is damaged.
func (s Store) CheckPack(ctx context.Context, digest string) error {
	_, err := s.post(ctx, "check", strconv.AppendQuote(nil, digest))
	return err
}
