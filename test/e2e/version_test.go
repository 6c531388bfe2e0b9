package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/test/scripted"
)

var _ = It("kubectl belay version prints what the builds have stamped, for a user with no role", func() {
	p := plugin{cluster.Space(scripted.Always(scripted.Say("Done.")))}
	Expect(
		p.prints("version", "--as", "nobody"),
	).To(MatchRegexp(`^Client:  \d+\.\d+\.\d+\S*\nManager: \d+\.\d+\.\d+\S*\n$`))
	Expect(p.prints("version", "--client", "--belay-namespace", "none")).NotTo(ContainSubstring("Manager"))
	Expect(p.refuses("version", "--belay-namespace", "none")).To(ContainSubstring("set --belay-namespace"))
})
