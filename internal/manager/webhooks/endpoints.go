package webhooks

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/templateplan"
	"belay.dev/belay/internal/webhookrules"
)

// These are for each webhook, on each manager. Runs cost money, and notes of deliveries that started none cost a
// row and an Event.
const (
	runsAtOnce   = 1000
	runsASecond  = 5
	notesAtOnce  = 100
	notesASecond = 1
)

// endpoint is one webhook of one generation of a template.
type endpoint struct {
	v1alpha1.Webhook
	// template is the cache's, and must not be changed.
	template *v1alpha1.AgentWorkflowTemplate
	// rules returns the template's fault if it has one.
	rules       func() (*webhookrules.Rules, error)
	runs, notes *rate.Limiter
}

func newEndpoint(template *v1alpha1.AgentWorkflowTemplate, webhook v1alpha1.Webhook) *endpoint {
	return &endpoint{
		Webhook:  webhook,
		template: template,
		rules: sync.OnceValues(func() (*webhookrules.Rules, error) {
			if err := templateplan.Check(template); err != nil {
				return nil, err
			}
			return webhookrules.Compile(webhook)
		}),
		runs:  rate.NewLimiter(runsASecond, runsAtOnce),
		notes: rate.NewLimiter(notesASecond, notesAtOnce),
	}
}

func (e *endpoint) templateKey() types.NamespacedName { return client.ObjectKeyFromObject(e.template) }

// owner is who the memory quota gives a share to.
func (e *endpoint) owner() string { return e.templateKey().String() + "/" + string(e.Name) }

// endpoints remembers what has been compiled and counted for the webhooks that are in use.
type endpoints struct {
	templates client.Reader

	mu    sync.Mutex
	known map[types.NamespacedName]map[v1alpha1.Name]*endpoint
}

// find returns nil if there is no such webhook. The cache has no other errors once it is filled.
func (all *endpoints) find(ctx context.Context, key types.NamespacedName, name v1alpha1.Name) *endpoint {
	template := &v1alpha1.AgentWorkflowTemplate{}
	if err := all.templates.Get(ctx, key, template, client.UnsafeDisableDeepCopy); err != nil {
		return nil
	}
	at := slices.IndexFunc(template.Spec.Webhooks, func(w v1alpha1.Webhook) bool { return w.Name == name })
	if at < 0 {
		return nil
	}

	all.mu.Lock()
	defer all.mu.Unlock()
	known := all.known[key][name]
	if known != nil && known.template.UID == template.UID && known.template.Generation == template.Generation {
		return known
	}
	if all.known[key] == nil {
		all.known[key] = map[v1alpha1.Name]*endpoint{}
	}
	fresh := newEndpoint(template, template.Spec.Webhooks[at])
	all.known[key][name] = fresh
	return fresh
}

func (all *endpoints) forget(template types.NamespacedName) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.known, template)
}
