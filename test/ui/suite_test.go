// Package ui tests "kubectl belay ui" in headless Chromium, on the real local cluster.
package ui

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"belay.dev/belay/test/harness"
)

var (
	cluster  *harness.Cluster
	pictures = flag.String("pictures", "", "a folder to save screenshots in")
)

func TestUI(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "UI")
}

var _ = BeforeSuite(func() { cluster = harness.Real() })

// page is a browser's tab on the plugin's page.
type page struct {
	context.Context
	// complaints holds the errors of the browser's console, a breach of the content policy among them.
	complaints *gbytes.Buffer
}

// open starts the plugin and a browser, and goes to the address that the plugin prints.
func open(s *harness.Space) page {
	GinkgoHelper()
	plugin, err := gexec.Start(exec.Command("kubectl-belay", "ui", "--namespace", s.Name), GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { Eventually(plugin.Interrupt()).Should(gexec.Exit(0)) })
	Eventually(plugin).Should(gbytes.Say(`Open http://127\.0\.0\.1:\d+/#token=\w+\n`))

	// chromedp turns the sandbox off by itself, and only for root.
	browser, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU, chromedp.NoInheritEnv, chromedp.Env("PATH="+os.Getenv("PATH"), "HOME="+GinkgoT().TempDir()),
		chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(harness.Patience))...)
	DeferCleanup(stop)
	tab, closeTab := chromedp.NewContext(browser)
	DeferCleanup(closeTab)
	p := page{tab, gbytes.NewBuffer()}
	console := chromedp.Console(tab)
	go func() {
		for message, err := range console {
			if err != nil {
				return
			}
			if message.IsException() || message.Type == chromedp.ConsoleError {
				fmt.Fprintln(p.complaints, message.Text)
			}
		}
	}()
	DeferCleanup(func() { Expect(string(p.complaints.Contents())).To(BeEmpty()) })
	p.do(chromedp.EmulateViewport(1360, 800), chromedp.Navigate(strings.Fields(string(plugin.Out.Contents()))[1]))
	return p
}

func (p page) do(steps ...chromedp.Action[chromedp.Void]) {
	GinkgoHelper()
	ctx, cancel := context.WithTimeout(p, harness.Patience)
	defer cancel()
	Expect(chromedp.Do(ctx, steps...)).To(Succeed())
}

// texts returns a function that gives the text of each element that matches, for Eventually.
func (p page) texts(selector string) func() ([]string, error) {
	return func() ([]string, error) {
		return chromedp.Run(p, chromedp.Evaluate[[]string](fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent)`, selector)))
	}
}

// click waits for an element that matches and has the text, and clicks it. Finding and clicking are
// one step, since the page may draw the element anew between two.
func (p page) click(selector, text string) {
	GinkgoHelper()
	Eventually(func() (bool, error) {
		return chromedp.Run(p, chromedp.Evaluate[bool](fmt.Sprintf(`(e => (e?.click(), Boolean(e)))(
			[...document.querySelectorAll(%q)].findLast(e => e.textContent.includes(%q) && e.checkVisibility()))`, selector, text)))
	}).Should(BeTrue(), "nothing to click: %s with %q", selector, text)
}

func (p page) photograph(name string) {
	GinkgoHelper()
	if *pictures != "" {
		picture, err := chromedp.Run(p, chromedp.CaptureScreenshot())
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(filepath.Join(*pictures, name+".png"), picture, 0o644)).To(Succeed())
	}
}
