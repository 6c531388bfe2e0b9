package process

import (
	"fmt"
	"os"
	"strings"
)

// OOMKills counts the container's processes that were killed for memory. Under cgroup v1, or with
// the kubelet's singleProcessOOMKill, the runner survives such a kill and sees only an exit code.
func OOMKills() (count int) {
	for _, path := range []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"} {
		content, _ := os.ReadFile(path)
		_, rest, found := strings.Cut(string(content), "\noom_kill ")
		if found {
			_, _ = fmt.Sscan(rest, &count)
		}
	}
	return count
}
