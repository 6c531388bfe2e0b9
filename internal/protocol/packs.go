package protocol

import (
	"context"
	"fmt"
	"io"
	"net/http"
)

// The limits of the store's endpoints, in bytes.
const (
	MaxPack     = 17 << 20
	MaxPackRead = 1 << 20
)

// The statuses with which the store refuses a request. They are below 500, so that a task goes on and does not wait.
const (
	StatusStoreFull        = http.StatusConflict
	StatusStoreUnavailable = http.StatusFailedDependency
	StatusPackMissing      = http.StatusNotFound
)

// PackList is a page of a scope's packs, in the order of their numbers.
type PackList struct {
	Packs []Pack `json:"packs,omitempty"`
	More  bool   `json:"more,omitempty"`
	// Earlier is the sum of the numbers of the sound packs before this page. A caller that has another sum has
	// missed a change, and starts again from the first page.
	Earlier int64 `json:"earlier,omitempty"`
}

// Pack describes a pack in the store.
type Pack struct {
	Number int64 `json:"number"`
	// Digest is the SHA-256 of the pack.
	Digest string `json:"digest"`
	// Contents is the pack's table of its blobs.
	Contents []byte `json:"contents"`
	// Damaged is true for a pack that is no longer as it was written. Some of its blobs may still be whole.
	Damaged bool `json:"damaged,omitempty"`
}

// Import says that a checkpoint of format 2 has been copied from the volume into the store.
type Import struct {
	Old    string `json:"old"`
	Stored string `json:"stored"`
}

// StoreClient reaches the store of one scope through the gateway.
type StoreClient struct {
	client *Client
	prefix string
}

// Store returns the store of the lease's scope.
func (s Session) Store() StoreClient { return StoreClient{s.Client, s.path("store")} }

// Store returns the store of the scope for which the calling Pod prepares the workspace or runs a job.
func (c *Client) Store() StoreClient { return StoreClient{c, "/v1/pod/store"} }

// ListPacks returns the packs whose numbers are above the given one.
func (s StoreClient) ListPacks(ctx context.Context, after int64) (PackList, error) {
	return Post[PackList](ctx, s.client, s.prefix+"/list", after)
}

// ReadPack fills part from an offset in a pack.
func (s StoreClient) ReadPack(ctx context.Context, digest string, offset int64, part []byte) error {
	path := fmt.Sprintf("%s/packs/%s?offset=%d&length=%d", s.prefix, digest, offset, len(part))
	resp, err := s.client.do(ctx, call{method: http.MethodGet, path: path, header: http.Header{}})
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	_, err = io.ReadFull(resp.Body, part)
	return err
}

// PutPack returns once a pack is durable.
func (s StoreClient) PutPack(ctx context.Context, pack []byte) error {
	request := call{method: http.MethodPost, path: s.prefix + "/packs", header: http.Header{}, body: pack}
	resp, err := s.client.do(ctx, request)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// CheckPack has the manager read a pack back, and mark it if it is damaged.
func (s StoreClient) CheckPack(ctx context.Context, digest string) error {
	_, err := Post[struct{}](ctx, s.client, s.prefix+"/check", digest)
	return err
}

// Imports maps each checkpoint of format 2 in the scope's journal to its id in the store, or to "" if it has none.
func (s StoreClient) Imports(ctx context.Context) (map[string]string, error) {
	return Post[map[string]string](ctx, s.client, s.prefix+"/imports", struct{}{})
}

// AddImport records an import.
func (s StoreClient) AddImport(ctx context.Context, done Import) error {
	_, err := Post[struct{}](ctx, s.client, s.prefix+"/imports/add", done)
	return err
}
