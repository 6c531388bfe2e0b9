// Package secrets reads single values of Secrets. The manager may not list or watch Secrets, so it asks the API
// server for each and remembers the answer briefly.
package secrets

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
)

// +kubebuilder:rbac:groups="",resources=secrets,verbs=get

// MissingError says which Secret or key a user must supply.
type MissingError struct{ Message string }

func (e *MissingError) Error() string { return e.Message }

// Reader is safe for concurrent use. However often it is called, it reads a value at most once a second.
type Reader struct {
	live    client.Reader
	values  *lru.Cache
	reading singleflight.Group
}

// value is what was last read for a key of a Secret.
type value struct {
	text    string
	missing *MissingError
	expires time.Time
}

// NewReader returns a Reader.
func NewReader(live client.Reader) *Reader { return &Reader{live: live, values: lru.New(4096)} }

// Get returns a value that is not blank, a *MissingError, or an error of the API server.
func (r *Reader) Get(ctx context.Context, namespace string, ref v1alpha1.SecretKeyRef) (string, error) {
	id := namespace + "/" + ref.Name + "/" + ref.Key
	result, err, _ := r.reading.Do(id, func() (any, error) { return r.current(ctx, id, namespace, ref) })
	if err != nil {
		return "", err
	}
	current, _ := result.(value)
	if current.missing != nil {
		return "", current.missing
	}
	return current.text, nil
}

func (r *Reader) current(ctx context.Context, id, namespace string, ref v1alpha1.SecretKeyRef) (value, error) {
	entry, known := r.values.Get(id)
	last, _ := entry.(value)
	if time.Now().Before(last.expires) {
		return last, nil
	}
	fresh, err := r.read(ctx, namespace, ref)
	switch {
	case err == nil:
		fresh.expires = time.Now().Add(time.Second)
	case known:
		// The last value keeps things working while the API server is down.
		fresh = last
		fresh.expires = time.Now().Add(10 * time.Second)
	default:
		return value{}, err
	}
	r.values.Add(id, fresh)
	return fresh, nil
}

func (r *Reader) read(ctx context.Context, namespace string, ref v1alpha1.SecretKeyRef) (value, error) {
	// Other callers may be waiting for this read, so it outlasts its own caller.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	var secret corev1.Secret
	err := r.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, &secret)
	// A value that was piped in by echo ends in a newline, which no header may hold.
	text := strings.TrimSpace(string(secret.Data[ref.Key]))
	switch {
	case apierrors.IsNotFound(err):
		return value{missing: &MissingError{fmt.Sprintf("Secret %q does not exist", ref.Name)}}, nil
	case err != nil:
		return value{}, err
	case text == "":
		message := fmt.Sprintf("Secret %q has no value for the key %q", ref.Name, ref.Key)
		return value{missing: &MissingError{message}}, nil
	}
	return value{text: text}, nil
}
