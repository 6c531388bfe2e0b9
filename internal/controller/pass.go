package controller

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pass is what the parts of a scope share during one reconciliation.
type pass struct {
	*Deps
	root root
	now  time.Time
	// wake is when the next pass is due.
	wake time.Time
	// rootWrites has the root as this manager last wrote it.
	rootWrites *overlay[client.Object]
}

// scopeID returns what the journal knows the scope by.
func (p *pass) scopeID() string { return string(p.root.GetUID()) }

// owned returns the options that list the scope's objects from the cache, which must not be changed.
func (p *pass) owned() []client.ListOption {
	return []client.ListOption{
		client.InNamespace(p.root.GetNamespace()),
		client.MatchingFields{ownerIndex: p.scopeID()},
		client.UnsafeDisableDeepCopy,
	}
}

// key returns that of an object in the scope's namespace.
func (p *pass) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: p.root.GetNamespace(), Name: name}
}

func (p *pass) wakeAt(at time.Time) {
	if !at.IsZero() && (p.wake.IsZero() || at.Before(p.wake)) {
		p.wake = at
	}
}

func (p *pass) wakeIn(d time.Duration) { p.wakeAt(p.now.Add(d)) }

// updateRoot writes the status of a changed copy of the root.
func (p *pass) updateRoot(ctx context.Context, changed client.Object) error {
	if err := p.Client.Status().Update(ctx, changed); err != nil {
		return err
	}
	changed.SetManagedFields(nil) // They now tell of a status, which signOfCopy would take for a sign.
	p.rootWrites.put(changed, p.now)
	return nil
}
