package ui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/chromedp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

// reportDrawn reports the median time from a click on the workflow until the page has drawn what a condition asks for.
func reportDrawn(s *harness.Space, measure, condition string) {
	Eventually(func() v1alpha1.Phase { return s.Workflow("wf").Status.Phase }, 5*time.Minute, time.Second).Should(Equal(v1alpha1.Completed))
	Eventually(s.Reasons("wf"), 5*time.Minute, time.Second).Should(ContainElement("Completed"))
	var times []time.Duration
	for range 5 {
		p := open(s)
		Eventually(p.texts("td a")).Should(ConsistOf("wf"))
		start := time.Now()
		p.click("td a", "wf")
		Eventually(func() (bool, error) { return chromedp.Run(p, chromedp.Evaluate[bool](condition)) }).WithPolling(20 * time.Millisecond).Should(BeTrue())
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	AddReportEntry(measure, times[2].Round(time.Millisecond))
}

var _ = Describe("The page's speed", Label("bench"), func() {
	It("on 1,000 tasks", func() {
		s := cluster.Space(scripted.Always(scripted.Say("Done.")))
		var tasks strings.Builder
		for i := 1; i < 1000; i++ {
			fmt.Fprintf(&tasks, "- {name: t%d, description: Work., blockedBy: [t%d]}\n", i, (i-1)/10)
		}
		s.ApplyWorkflow("agents: [{name: a}]\ntasks:\n- {name: t0, description: Work.}\n" + tasks.String())
		reportDrawn(s, "The page on 1,000 tasks", `document.querySelectorAll(".node").length == 1000`)
	})

	It("on a 10 MB transcript", func() {
		page := scripted.Use("Glob", scripted.Args{"pattern": "*"})
		page.Text, page.Usage = strings.Repeat("Some words of a long transcript.\n", 3200), scripted.Usage{Input: 1, Output: 1}
		s := cluster.Space(scripted.Turns(append(slices.Repeat([]scripted.Reply{page}, 100), scripted.Say("Done."))...), scripted.Options{ForgetContent: true})
		s.ApplyWorkflow(`{agents: [{name: a, tools: [Glob], recovery: {outputTokens: 60000}}], tasks: [{name: t, description: Work.}]}`)
		reportDrawn(s, "The page on a 10 MB transcript", `document.querySelector(".rule.Completed") != null`)
	})
})
