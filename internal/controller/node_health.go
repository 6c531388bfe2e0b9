package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=get
// +kubebuilder:rbac:groups=coordination.k8s.io,resources=leases,verbs=get

const (
	// nodeSilence is how long a kubelet may leave its Lease as it is. It renews that every 10 s. Kubernetes itself
	// waits for 50 s before it marks the node as not ready, which is longer than a runner's lease lasts.
	nodeSilence = 15 * time.Second
	// readingGap is the longest time between two readings of a node that count as one watch. During a longer one,
	// the API server may have been down, so that no kubelet could renew its Lease.
	readingGap = 10 * time.Second
)

// closingTaints are those with which autoscalers close a node that they are about to remove.
var closingTaints = []string{"karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"}

// nodeHealth reads how nodes stand, for all scopes. Nodes are not watched: one is read only while a scope's work
// is held up on it.
type nodeHealth struct {
	mu       sync.Mutex
	readings map[string]nodeReading
}

// nodeReading is how a node stood at one time.
type nodeReading struct {
	at time.Time
	// fault says what is wrong, if anything is. Without lost, the node still runs the Pods that it has.
	fault string
	lost  bool
	// version is that of the node's Lease, first seen at versionSince. The Lease's own times are by the node's clock.
	version      string
	versionSince time.Time
}

// read returns a reading that is younger than maxAge. A node that cannot be read counts as sound.
func (h *nodeHealth) read(ctx context.Context, p *pass, name string, maxAge time.Duration) nodeReading {
	h.mu.Lock()
	maps.DeleteFunc(h.readings, func(_ string, old nodeReading) bool { return p.now.Sub(old.at) > readingGap })
	last := h.readings[name]
	h.mu.Unlock()
	if p.now.Sub(last.at) < maxAge {
		return last
	}

	reading, err := readNode(ctx, p, name, last)
	if err != nil {
		logf.FromContext(ctx).Error(err, "Reading the node of a workspace", "node", name)
		reading = nodeReading{at: p.now}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.readings[name] = reading
	return reading
}

func readNode(ctx context.Context, p *pass, name string, last nodeReading) (nodeReading, error) {
	reading := nodeReading{at: p.now, versionSince: p.now}
	var node corev1.Node
	err := p.Live.Get(ctx, client.ObjectKey{Name: name}, &node)
	if apierrors.IsNotFound(err) {
		reading.fault, reading.lost = fmt.Sprintf("node %s is gone", name), true
		return reading, nil
	}
	if err != nil {
		return reading, err
	}
	var lease coordinationv1.Lease
	err = p.Live.Get(ctx, client.ObjectKey{Namespace: corev1.NamespaceNodeLease, Name: name}, &lease)
	if client.IgnoreNotFound(err) != nil {
		return reading, err
	}
	reading.version = lease.ResourceVersion
	if reading.version != "" && reading.version == last.version {
		reading.versionSince = last.versionSince
	}

	switch {
	case isNotReady(&node):
		reading.fault, reading.lost = fmt.Sprintf("node %s is not ready", name), true
	case p.now.Sub(reading.versionSince) >= nodeSilence:
		reading.fault, reading.lost = fmt.Sprintf("node %s has stopped answering", name), true
	case isClosed(&node):
		reading.fault = fmt.Sprintf("node %s is cordoned or being drained", name)
	}
	return reading, nil
}

func isNotReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue
	})
}

func isClosed(node *corev1.Node) bool {
	closes := func(taint corev1.Taint) bool { return slices.Contains(closingTaints, taint.Key) }
	return node.Spec.Unschedulable || slices.ContainsFunc(node.Spec.Taints, closes)
}
