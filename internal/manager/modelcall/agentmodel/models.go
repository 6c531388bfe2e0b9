// Package agentmodel resolves an AgentModel into all that a call needs, or into why it is unusable.
package agentmodel

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/secrets"
)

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
	cached  client.Reader
	secrets *secrets.Reader
}

// NewResolver returns a Resolver.
func NewResolver(cached, live client.Reader) *Resolver {
	return &Resolver{cached: cached, secrets: secrets.NewReader(live)}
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
	if err := m.Spec.CheckAmounts(); err != nil {
		return &UnusableError{v1alpha1.ReasonInvalidSpec, err.Error()}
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
	text, err := r.secrets.Get(ctx, namespace, ref)
	if missing, ok := errors.AsType[*secrets.MissingError](err); ok {
		return "", &UnusableError{v1alpha1.ReasonSecretMissing, missing.Message}
	}
	return text, err
}
