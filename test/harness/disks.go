package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// DiskDriver is the provisioner of the real cluster's StorageClasses.
const DiskDriver = "disks.belay.dev"

// These are STATE and PIDS of hack/cluster-native.sh.
const (
	clusterState = "/var/lib/belay-cluster"
	clusterPIDs  = "/run/belay-cluster"
)

// SlowDisks returns the name of a new StorageClass whose disks take so long to attach.
func (s *Space) SlowDisks(delay time.Duration) string {
	GinkgoHelper()
	class := &storagev1.StorageClass{GenerateName: s.Name + "-", Provisioner: DiskDriver,
		Annotations: map[string]string{DiskDriver + "/attach-delay": delay.String()}}
	Expect(s.Client.Create(context.Background(), class)).To(Succeed())
	DeferCleanup(func(ctx context.Context) error { return s.Client.Delete(ctx, class) })
	return class.Name
}

func (s *Space) diskOf(claim string) string {
	GinkgoHelper()
	disk := Get(s, claim, &corev1.PersistentVolumeClaim{}).Spec.VolumeName
	Expect(disk).NotTo(BeEmpty(), "the claim %q has no volume", claim)
	return disk
}

// AttachedTo returns the nodes that a claim's disk is attached to, or on its way to or from.
func (s *Space) AttachedTo(claim string) (nodes []string) {
	GinkgoHelper()
	disk := s.diskOf(claim)
	var list storagev1.VolumeAttachmentList
	Expect(s.Client.List(context.Background(), &list)).To(Succeed())
	for _, attachment := range list.Items {
		if *attachment.Spec.Source.PersistentVolumeName == disk {
			nodes = append(nodes, attachment.Spec.NodeName)
		}
	}
	return nodes
}

// CopyVolume waits until no node has a claim's disk, and returns a folder with a copy of its files.
func (s *Space) CopyVolume(claim string) string {
	GinkgoHelper()
	Eventually(s.AttachedTo).WithArguments(claim).Should(BeEmpty())
	folder := GinkgoT().TempDir()
	disk := filepath.Join(clusterState, "disks", s.diskOf(claim))
	out, err := exec.Command("debugfs", "-R", "rdump / "+folder, disk).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", out)
	// debugfs exits with 0 after an error too.
	Expect(filepath.Join(folder, "lost+found")).To(BeADirectory(), "%s", out)
	return folder
}

// MountedAt returns the path by which this process reaches a claim's file system, while a Pod that has it runs.
func (s *Space) MountedAt(pod, claim string) string {
	GinkgoHelper()
	node := s.NodeOf(pod)
	pid, err := os.ReadFile(filepath.Join(clusterPIDs, node))
	Expect(err).NotTo(HaveOccurred())
	return fmt.Sprintf("/proc/%s/root%s/nodes/%s/kubelet/pods/%s/volumes/kubernetes.io~csi/%s/mount",
		strings.TrimSpace(string(pid)), clusterState, node, Get(s, pod, &corev1.Pod{}).UID, s.diskOf(claim))
}
