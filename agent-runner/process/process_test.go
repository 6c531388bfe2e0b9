package process_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"belay.dev/belay/agent-runner/process"
)

func TestProcess(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	RunSpecs(t, "Process")
}

var _ = BeforeSuite(process.Adopt)

func newGroup() *process.Group {
	g := process.NewGroup(GinkgoT().TempDir(), []string{"PATH=/usr/bin:/bin", "BELAY_GATEWAY_URL=private"})
	DeferCleanup(g.Close)
	return g
}

func run(g *process.Group, script string) (string, int) {
	GinkgoHelper()
	var out strings.Builder
	code, err := g.Run(context.Background(), process.Command{Args: process.Shell(script), Stdout: &out})
	Expect(err).NotTo(HaveOccurred())
	return strings.TrimSpace(out.String()), code
}

func alive(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z")
}

// leave starts sleep through a wrapper, and returns its pid once the wrapper has done its work.
func leave(g *process.Group, wrapper string) string {
	pid, _ := run(g, fmt.Sprintf(`rm -f pid; (%s sh -c 'echo $$ >pid; exec sleep 600' &); until [ -s pid ]; do :; done; cat pid`, wrapper))
	Expect(alive(pid)).To(BeTrue())
	return pid
}

var _ = Describe("a group", func() {
	It("gives a command no input and none of Belay's variables", func() {
		out, code := run(newGroup(), `cat; echo "[$BELAY_GATEWAY_URL]" >&2; exit 3`)
		Expect([]any{out, code}).To(Equal([]any{"[]", 3}))
	})

	It("reports a signal as a shell does", func() {
		_, code := run(newGroup(), `kill -9 $$`)
		Expect(code).To(Equal(137))
	})

	It("lets what a command left running go on writing", func() {
		g := newGroup()
		out, _ := run(g, `mkfifo go; (read -r <go; echo late; echo survived >note) & echo early`)
		Expect(out).To(Equal("early"))
		out, _ = run(g, `echo >go; until [ -s note ]; do :; done; cat note`)
		Expect(out).To(Equal("survived"))
	})

	DescribeTable("kills what it left running, and nothing of another group", func(wrapper string) {
		mine, other := newGroup(), newGroup()
		doomed, spared := leave(mine, wrapper), leave(other, wrapper)
		mine.Close()
		Expect([]bool{alive(doomed), alive(spared)}).To(Equal([]bool{false, true}))
		Eventually("/proc/" + doomed).ShouldNot(BeAnExistingFile())
	}, Entry("in the background", ""), Entry("in a new session", "setsid"), Entry("with no environment", "env -i"))

	It("kills what cannot be traced once no other group could own it", func() {
		g := newGroup()
		pid := leave(g, "env -i setsid")
		g.Close()
		Expect(alive(pid)).To(BeFalse())
	})

	It("follows SIGTERM with SIGKILL at a deadline, and spares earlier commands", func() {
		g, out := newGroup(), gbytes.NewBuffer()
		earlier := leave(g, "")
		p, err := g.Start(process.Command{Args: process.Shell(`trap '' TERM; setsid sleep 600 & echo $!; sleep 600 | cat`), Stdout: out})
		Expect(err).NotTo(HaveOccurred())
		Eventually(out).Should(gbytes.Say(`\n`))
		ctx, cancel := context.WithTimeout(context.Background(), 0)
		defer cancel()
		_, err = p.Wait(ctx)
		Expect(err).To(MatchError(context.DeadlineExceeded))
		Expect([]bool{alive(strings.TrimSpace(string(out.Contents()))), alive(earlier)}).To(Equal([]bool{false, true}))
	})

	It("loses no exit code to the reaping of orphans", func() {
		g := newGroup()
		for i := range 50 {
			_, code := run(g, fmt.Sprintf(`(true &); exit %d`, i))
			Expect(code).To(Equal(i))
		}
	})

	It("starts nothing once it is closed", func() {
		g := newGroup()
		g.Close()
		Expect(g.Start(process.Command{Args: []string{"true"}})).Error().To(HaveOccurred())
	})
})
