package harness

import (
	"context"
	"fmt"
	"os/exec"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The calls in this file are for the real cluster. What they do to a node meets every spec that is running, so a
// spec that uses them is Serial. Each is undone when the spec ends.

// Hack runs hack/cluster, which must succeed.
func Hack(args ...string) {
	GinkgoHelper()
	out, err := exec.Command(Root("hack/cluster"), args...).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "hack/cluster %v: %s", args, out)
}

// Nodes returns the names of all the nodes.
func (c *Cluster) Nodes() (names []string) {
	GinkgoHelper()
	var list corev1.NodeList
	Expect(c.Client.List(context.Background(), &list)).To(Succeed())
	for _, node := range list.Items {
		names = append(names, node.Name)
	}
	return names
}

// NodesWithoutManager returns the nodes whose loss leaves Belay itself running.
func (c *Cluster) NodesWithoutManager() []string {
	GinkgoHelper()
	managers := c.Managers()
	return slices.DeleteFunc(c.Nodes(), func(node string) bool {
		return slices.ContainsFunc(managers, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node })
	})
}

// CordonManagers keeps new Pods off the nodes that have a manager, and returns the others.
func (c *Cluster) CordonManagers() []string {
	GinkgoHelper()
	others := c.NodesWithoutManager()
	Expect(others).NotTo(BeEmpty(), "this spec needs more nodes; run `make up` without BELAY_NODES")
	c.CordonAllBut(others...)
	return others
}

// CordonAllBut leaves only these nodes open to new Pods.
func (c *Cluster) CordonAllBut(open ...string) {
	GinkgoHelper()
	c.Cordon(slices.DeleteFunc(c.Nodes(), func(node string) bool { return slices.Contains(open, node) })...)
}

// Cordon keeps new Pods off nodes.
func (c *Cluster) Cordon(nodes ...string) {
	GinkgoHelper()
	DeferCleanup(c.setUnschedulable, nodes, false)
	c.setUnschedulable(nodes, true)
}

// Uncordon opens nodes to new Pods again.
func (c *Cluster) Uncordon(nodes ...string) {
	GinkgoHelper()
	c.setUnschedulable(nodes, false)
}

func (c *Cluster) setUnschedulable(nodes []string, value bool) {
	GinkgoHelper()
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"unschedulable": %t}}`, value))
	for _, node := range nodes {
		Expect(c.Client.Patch(context.Background(), &corev1.Node{Name: node}, patch)).To(Succeed())
	}
}

// Drain runs "kubectl drain", and returns once the node's Pods are gone.
func (c *Cluster) Drain(node string) {
	GinkgoHelper()
	c.strike("drain", node)
}

// Partition cuts a node off the network. Its Pods run on, and keep their disks.
func (c *Cluster) Partition(node string) {
	GinkgoHelper()
	c.strike("partition", node)
}

// PowerOff ends a node without a word to anyone. Its disks lose what was not flushed.
func (c *Cluster) PowerOff(node string) {
	GinkgoHelper()
	c.strike("power-off", node)
}

func (c *Cluster) strike(fault, node string) {
	GinkgoHelper()
	DeferCleanup(c.Recover, node)
	Hack(fault, node)
}

// Recover undoes a drain, a partition or a loss of power, and returns once the node takes Pods.
func (*Cluster) Recover(node string) {
	GinkgoHelper()
	Hack("recover", node)
}

// NodeOf waits until a Pod is scheduled, and returns its node.
func (s *Space) NodeOf(pod string) (node string) {
	GinkgoHelper()
	Eventually(func() string {
		node = Get(s, pod, &corev1.Pod{}).Spec.NodeName
		return node
	}).ShouldNot(BeEmpty())
	return node
}
