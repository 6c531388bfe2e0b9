package controller

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/internal/protocol"
)

// +kubebuilder:rbac:groups="",resources=serviceaccounts,verbs=create

// readerAccounts gives each namespace that has work the ServiceAccounts whose tokens read its
// journals and its files. They have no rights in Kubernetes.
type readerAccounts struct {
	// made holds when each namespace's account was last made or found.
	made sync.Map
}

// ensure is called for a scope that is new to this manager. The namespace may have been made anew
// since the last one, so only a burst of scopes shares a request.
func (a *readerAccounts) ensure(ctx context.Context, c client.Client, namespace string, now time.Time) {
	last, _ := a.made.Load(namespace)
	if at, known := last.(time.Time); known && now.Sub(at) < 5*time.Second {
		return
	}
	a.made.Store(namespace, now)
	for _, name := range []string{protocol.EvidenceUser, protocol.FileUser, protocol.Reader} {
		account := &corev1.ServiceAccount{Namespace: namespace, Name: name, AutomountServiceAccountToken: new(false)}
		if err := client.IgnoreAlreadyExists(c.Create(ctx, account)); err != nil {
			logf.FromContext(ctx).Error(err, "Creating a ServiceAccount for the plugin", "namespace", namespace, "name", name)
		}
	}
}
