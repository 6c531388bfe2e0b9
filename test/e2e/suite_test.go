// Package e2e tests Belay on the real local cluster, with the manager in its Pod under its own RBAC.
package e2e

import (
	"os/exec"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

var cluster *harness.Cluster

func TestEndToEnd(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "End to end")
}

var _ = BeforeSuite(func() { cluster = harness.Real() })

// kubectl runs the real kubectl in the Space.
func kubectl(s *harness.Space, args ...string) (string, error) {
	out, err := exec.Command("kubectl", append([]string{"--namespace", s.Name}, args...)...).CombinedOutput()
	return string(out), err
}

// table returns a function that gives what "kubectl get" prints, for Eventually.
func table(s *harness.Space, kind string) func() (string, error) {
	return func() (string, error) { return kubectl(s, "get", kind) }
}

func bash(command string) scripted.Reply {
	return scripted.Use("Bash", scripted.Args{"command": command})
}

// echo runs a command and makes what it printed the task's output.
func echo(command string) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		if r.Turn() == 0 {
			return bash(command)
		}
		return scripted.Say(r.Result())
	}
}
