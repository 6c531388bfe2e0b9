package controller

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// oneNode answers for a node and its Lease.
type oneNode struct {
	client.Reader
	node  corev1.Node
	lease coordinationv1.Lease
}

func (o *oneNode) Get(_ context.Context, _ client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	switch object := object.(type) {
	case *corev1.Node:
		*object = o.node
	case *coordinationv1.Lease:
		*object = o.lease
	}
	return nil
}

var _ = Describe("A node that Kubernetes still shows as ready", func() {
	var cluster *oneNode
	var readAfter func(time.Duration) nodeReading
	BeforeEach(func() {
		cluster = &oneNode{lease: coordinationv1.Lease{ResourceVersion: "1"}}
		p := &pass{Deps: &Deps{Live: cluster}, now: time.Now()}
		health := &nodeHealth{readings: map[string]nodeReading{}}
		readAfter = func(d time.Duration) nodeReading {
			p.now = p.now.Add(d)
			return health.read(context.Background(), p, "a", 0)
		}
		readAfter(0)
	})

	It("is lost once its kubelet has not renewed its Lease for 15 s", func() {
		Expect(readAfter(8 * time.Second).fault).To(BeEmpty())
		cluster.lease.ResourceVersion = "2"
		Expect(readAfter(8 * time.Second).fault).To(BeEmpty())
		Expect(readAfter(8 * time.Second).fault).To(BeEmpty())
		Expect(readAfter(8 * time.Second).lost).To(BeTrue())
	})

	It("is not blamed for a time in which it could not be read", func() {
		Expect(readAfter(time.Minute).fault).To(BeEmpty())
	})

	It("is at fault but not lost while an autoscaler removes it", func() {
		cluster.node.Spec.Taints = []corev1.Taint{{Key: "karpenter.sh/disrupted"}}
		reading := readAfter(time.Second)
		Expect(reading.fault).To(ContainSubstring("being drained"))
		Expect(reading.lost).To(BeFalse())
	})
})
