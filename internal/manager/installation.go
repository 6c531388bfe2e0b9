package manager

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/controller"
	"belay.dev/belay/internal/manager/journal"
)

// +kubebuilder:rbac:groups="",resources=namespaces,resourceNames=kube-system,verbs=get

// Installation is the Belay that a manager is part of. It implements journal.Installation.
type Installation struct {
	id, namespace string
	cluster       client.Client
}

// Identify asks the cluster which installation has its managers in the given namespace.
//
// A cluster is known by the UID of kube-system. That outlasts an uninstall and is in a snapshot of etcd,
// whereas Helm values and tools that create objects anew cannot copy it.
func Identify(ctx context.Context, config *rest.Config, namespace string) (*Installation, error) {
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	cluster, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	var system corev1.Namespace
	if err := cluster.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return nil, fmt.Errorf("finding out which cluster this is: %w", err)
	}
	return &Installation{id: string(system.UID) + "/" + namespace, namespace: namespace, cluster: cluster}, nil
}

// ID is the cluster's UID and the managers' namespace.
func (i *Installation) ID() string { return i.id }

// Has is false for an object in a namespace where the installation has no rights.
func (i *Installation) Has(ctx context.Context, scope journal.Scope) (bool, error) {
	has, err := controller.HasObject(ctx, i.cluster, scope)
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return has, err
}

// Lacks is false for such an object too.
func (i *Installation) Lacks(ctx context.Context, scope journal.Scope) (bool, error) {
	has, err := controller.HasObject(ctx, i.cluster, scope)
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	return err == nil && !has, err
}

// HasLed goes by the Lease of leader election, which only managers on a shared journal create.
func (i *Installation) HasLed(ctx context.Context) (bool, error) {
	err := i.cluster.Get(ctx, client.ObjectKey{Namespace: i.namespace, Name: leaseName}, &coordinationv1.Lease{})
	return err == nil, client.IgnoreNotFound(err)
}

// ownerWatch stops the manager, leader or not, when another installation adopts its journal.
type ownerWatch struct {
	journal      *journal.Journal
	installation *Installation
}

func (ownerWatch) NeedLeaderElection() bool { return false }

func (w ownerWatch) Start(ctx context.Context) error {
	for {
		// Any other error is an outage of the database, which the manager waits out.
		if err := w.journal.CheckOwner(ctx, w.installation.ID()); errors.Is(err, journal.ErrForeign) {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}
