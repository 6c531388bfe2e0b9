package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/test/harness"
)

// The specs about lost nodes are worth only as much as the cluster's likeness to a cloud.
var _ = Describe("The local cluster's disk", func() {
	var s *harness.Space
	BeforeEach(func() { s = cluster.Space(nil) })

	claim := func(class string) {
		s.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: disk},
			spec: {storageClassName: ` + class + `, accessModes: [ReadWriteOnce],
				resources: {requests: {storage: 32Mi}}}}`)
	}
	startPod := func(name, node string) {
		s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {
			nodeSelector: {kubernetes.io/hostname: %s}, terminationGracePeriodSeconds: 0,
			securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}},
			volumes: [{name: disk, persistentVolumeClaim: {claimName: disk}}],
			containers: [{name: main, image: "localhost/pause:local", volumeMounts: [{name: disk, mountPath: /disk}],
				securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}`, name, node))
	}
	awaitDisk := func(pod string) string {
		GinkgoHelper()
		Eventually(func() corev1.PodPhase { return harness.Get(s, pod, &corev1.Pod{}).Status.Phase }).
			Should(Equal(corev1.PodRunning))
		return s.MountedAt(pod, "disk")
	}

	It("has a size, takes its time to attach, and serves one node at a time", func() {
		nodes := cluster.Nodes()
		const delay = 2 * time.Second
		claim(s.SlowDisks(delay))
		asked := time.Now()
		startPod("first", nodes[0])
		root := awaitDisk("first")
		Expect(time.Since(asked)).To(BeNumerically(">=", delay))
		Expect(os.WriteFile(filepath.Join(root, "note"), []byte("kept"), 0o644)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(root, "big"), make([]byte, 32<<20), 0o644)).To(MatchError(syscall.ENOSPC))

		startPod("second", nodes[1])
		Eventually(table(s, "events")).Should(ContainSubstring("Multi-Attach"))
		s.DeletePod("first")
		Expect(os.ReadFile(filepath.Join(awaitDisk("second"), "note"))).To(BeEquivalentTo("kept"))
	})

	It("keeps only what was flushed when its node loses power", Serial, func() {
		node := cluster.NodesWithoutManager()[0]
		claim("standard")
		startPod("first", node)
		root := awaitDisk("first")
		flushed, err := os.OpenFile(filepath.Join(root, "flushed"), os.O_CREATE|os.O_WRONLY|os.O_SYNC, 0o644)
		Expect(err).NotTo(HaveOccurred())
		Expect(flushed.WriteString("kept")).Error().NotTo(HaveOccurred())
		Expect(flushed.Close()).To(Succeed())
		Expect(os.WriteFile(filepath.Join(root, "unflushed"), []byte("lost"), 0o644)).To(Succeed())

		cluster.PowerOff(node)
		s.DeletePod("first")
		cluster.Recover(node)
		startPod("second", node)
		root = awaitDisk("second")
		Expect(os.ReadFile(filepath.Join(root, "flushed"))).To(BeEquivalentTo("kept"))
		left, _ := os.ReadFile(filepath.Join(root, "unflushed")) // Its name may have been flushed meanwhile.
		Expect(left).To(BeEmpty())
	})
})
