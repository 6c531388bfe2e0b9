// Package files measures checkpoints beside restic, on the same trees and the same disk. The manager runs in this
// process on SQLite, and each runner in a process of its own, which reaches the gateway over TLS. It fails only if the
// work does; the figures are printed at the end.
package files

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"text/tabwriter"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
)

var (
	shrink   = flag.Int("shrink", 1, "divide every size by this")
	restores = flag.Int("restores", 3, "how often each restore is timed")
	local    *harness.Local
	program  string
	results  = tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
)

func TestFiles(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Files")
	_ = results.Flush()
}

var _ = BeforeSuite(func() {
	program = filepath.Join(GinkgoT().TempDir(), "local-runner")
	timed(exec.Command("go", "build", "-o", program, harness.Root("test/cmd/local-runner")))
	local = harness.StartLocal()
	SetDefaultEventuallyTimeout(10 * time.Minute)
})

func must[T any](v T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return v
}

func report(measure, format string, args ...any) {
	line := measure + "\t" + fmt.Sprintf(format, args...) + "\n"
	GinkgoWriter.Print(line)
	_, _ = fmt.Fprint(results, line)
}

func median(values []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func ms(d time.Duration) string { return fmt.Sprintf("%.0f ms", d.Seconds()*1000) }

func timed(cmd *exec.Cmd) time.Duration {
	GinkgoHelper()
	began := time.Now()
	cmd.Stdout, cmd.Stderr = cmp.Or(cmd.Stdout, io.Writer(GinkgoWriter)), GinkgoWriter
	Expect(cmd.Run()).To(Succeed())
	return time.Since(began)
}

// memory returns a figure of a process in MiB: VmRSS for the present, and VmHWM for the most so far.
func memory(pid int, figure string) int {
	return memoryIn(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))), figure)
}

func memoryIn(status []byte, figure string) int {
	return must(strconv.Atoi(string(regexp.MustCompile(figure + `:\s+(\d+)`).FindSubmatch(status)[1]))) >> 10
}

// inPlaceOf returns the process that does a Pod's work on a folder.
func inPlaceOf(pod *corev1.Pod, gateway *protocol.Client, dir string) *exec.Cmd {
	state := GinkgoT().TempDir()
	token := filepath.Join(state, "token")
	Expect(os.WriteFile(token, []byte(must(gateway.Token())), 0o600)).To(Succeed())
	container := pod.Spec.Containers[0]
	cmd := exec.Command(program, slices.Concat([]string{token, dir, state}, container.Args[1:])...)
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + state}
	for _, variable := range container.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	return cmd
}

// standIn is a Pod that has been left Pending, with its client of the gateway.
type standIn struct {
	pod     *corev1.Pod
	gateway *protocol.Client
}

// takePods has the Pods of a Space wait for the benchmark to do their work.
func takePods(s *harness.Space) (next func(command, dir string) *exec.Cmd) {
	created := make(chan standIn, 100)
	local.Kubelet.SetHook(s.Name, func(pod *corev1.Pod, gateway *protocol.Client, _ func()) bool {
		created <- standIn{pod, gateway}
		return false
	})
	return func(command, dir string) *exec.Cmd {
		var taken standIn
		Eventually(created).Should(Receive(&taken, Satisfy(func(s standIn) bool { return s.pod.Spec.Containers[0].Args[0] == command })))
		return inPlaceOf(taken.pod, taken.gateway, dir)
	}
}

func start(runner *exec.Cmd) {
	Expect(runner.Start()).To(Succeed())
	DeferCleanup(func() {
		_ = runner.Process.Kill()
		_ = runner.Wait()
	})
}
