// Package agentmodel resolves an AgentModel into all that a call needs, or into why it is unusable.
package agentmodel

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
)

// +kubebuilder:rbac:groups="",resources=secrets,verbs=get

// Model is an AgentModel with its Secrets read. It is shared, and must not be changed.
type Model struct {
	*v1alpha1.AgentModel
	Key     string
	Headers map[string]string
}

// Version changes whenever the settings or the Secrets do.
func (m Model) Version() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, m.UID, m.Generation, m.Key, m.Headers)))
}

// UnusableError says what a user must supply or mend.
type UnusableError struct{ Reason, Message string }

func (e *UnusableError) Error() string { return e.Message }

// ReasonMissing is that of an AgentModel that does not exist.
const ReasonMissing = v1alpha1.ReasonModelMissing

// Resolver reads AgentModels from the cache, and only the Secrets that they name from the API server.
type Resolver struct {
	cached, live client.Reader
	values       *lru.Cache
}

// secretValue is what was last read for a key of a Secret.
type secretValue struct {
	text    string
	problem *UnusableError
	expires time.Time
}

// NewResolver returns a Resolver.
func NewResolver(cached, live client.Reader) *Resolver {
	return &Resolver{cached: cached, live: live, values: lru.New(4096)}
}

// Get returns a model, or an *UnusableError.
func (r *Resolver) Get(ctx context.Context, namespace, name string) (Model, error) {
	m := Model{AgentModel: &v1alpha1.AgentModel{}, Headers: map[string]string{}}
	key := client.ObjectKey{Namespace: namespace, Name: name}
	err := r.cached.Get(ctx, key, m.AgentModel, client.UnsafeDisableDeepCopy)
	if apierrors.IsNotFound(err) {
		return m, &UnusableError{ReasonMissing, fmt.Sprintf("AgentModel %q does not exist in this namespace", name)}
	}
	if err != nil {
		return m, err
	}
	err = r.resolve(ctx, &m)
	if problem, ok := errors.AsType[*UnusableError](err); ok {
		return m, &UnusableError{problem.Reason, fmt.Sprintf("AgentModel %q: %s", name, problem.Message)}
	}
	return m, err
}

// resolve checks a model's spec, and fills in its key and headers.
func (r *Resolver) resolve(ctx context.Context, m *Model) error {
	if err := checkMisread(m.AgentModel); err != nil {
		return err
	}
	if m.Spec.APIKeySecretRef != nil {
		key, err := r.secret(ctx, m.Namespace, *m.Spec.APIKeySecretRef)
		if err != nil {
			return err
		}
		m.Key = key
	}
	for _, header := range m.Spec.Headers {
		if header.SecretKeyRef == nil {
			m.Headers[header.Name] = header.Value
			continue
		}
		value, err := r.secret(ctx, m.Namespace, *header.SecretKeyRef)
		if err != nil {
			return err
		}
		m.Headers[header.Name] = value
	}
	return checkPricing(m.Spec.Pricing)
}

func checkPricing(p *v1alpha1.Pricing) error {
	if p == nil {
		return nil
	}
	for _, price := range []v1alpha1.Text{p.Input, p.Output, p.CacheRead, p.CacheWrite} {
		if _, err := price.Amount(); err != nil {
			return &UnusableError{v1alpha1.ReasonInvalidSpec, "pricing: " + err.Error()}
		}
	}
	return nil
}

// Chain returns a model and then its fallbacks, each once. With an error, it returns those before.
func (r *Resolver) Chain(ctx context.Context, namespace, name string) (chain []Model, err error) {
	for name != "" && !slices.ContainsFunc(chain, func(m Model) bool { return m.Name == name }) {
		m, err := r.Get(ctx, namespace, name)
		if err != nil {
			return chain, err
		}
		chain = append(chain, m)
		name = m.Spec.Fallback
	}
	return chain, nil
}

// Unpriced returns an error if a cost budget cannot be held against the model.
func (m Model) Unpriced(budget v1alpha1.Budget) error {
	if budget.Cost != "" && m.Spec.Pricing == nil {
		return fmt.Errorf("budget.cost is set, but AgentModel %q has no pricing; add it, or budget in tokens", m.Name)
	}
	return nil
}

func (r *Resolver) secret(ctx context.Context, namespace string, ref v1alpha1.SecretKeyRef) (string, error) {
	id := namespace + "/" + ref.Name + "/" + ref.Key
	entry, known := r.values.Get(id)
	value, _ := entry.(secretValue)
	if time.Now().After(value.expires) {
		fresh, err := r.read(ctx, namespace, ref)
		switch {
		case err == nil:
			value = fresh
			value.expires = time.Now().Add(time.Second)
		case known:
			// The last value keeps calls working while the API server is down.
			value.expires = time.Now().Add(10 * time.Second)
		default:
			return "", err
		}
		r.values.Add(id, value)
	}
	if value.problem != nil {
		return "", value.problem
	}
	return value.text, nil
}

func (r *Resolver) read(ctx context.Context, namespace string, ref v1alpha1.SecretKeyRef) (secretValue, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var secret corev1.Secret
	err := r.live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, &secret)
	// A key that was piped in by echo ends in a newline, which no header may hold.
	text := strings.TrimSpace(string(secret.Data[ref.Key]))
	missing := ""
	switch {
	case apierrors.IsNotFound(err):
		missing = "does not exist"
	case err != nil:
		return secretValue{}, err
	case text != "":
		return secretValue{text: text}, nil
	}
	missing = cmp.Or(missing, fmt.Sprintf("has no value for the key %q", ref.Key))
	message := fmt.Sprintf("Secret %q %s", ref.Name, missing)
	return secretValue{problem: &UnusableError{v1alpha1.ReasonSecretMissing, message}}, nil
}
