package redact_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"belay.dev/belay/agent-runner/redact"
)

func TestRedact(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Redact")
}

var _ = Describe("secrets", func() {
	DescribeTable("are redacted", func(secret, text, want string) {
		Expect(redact.New([]string{secret}, nil).Values().String(text)).To(Equal(want))
	},
		Entry("without a file's last newline", "hunter22\n", "a hunter22 b", "a [REDACTED] b"),
		Entry("in JSON", `pa"ss<word`, `{"p":"pa\"ss<word"}`, `{"p":"[REDACTED]"}`),
		Entry("without their prefix", "Bearer 0123456789abcdef", "t=0123456789abcdef", "t=[REDACTED]"),
		Entry("line by line", "BEGIN\n0123456789abcdef\nEND", "2\t0123456789abcdef", "2\t[REDACTED]"),
		Entry("where they overlap", "abcabc", "-abcabcabc-", "-[REDACTED]-"),
		Entry("unless they are too short to be one", "true", "true", "true"),
	)

	It("are redacted alike however a stream is split", func() {
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			values := rapid.SliceOfN(rapid.StringMatching(`[ab]{6,8}`), 1, 4).Draw(t, "secrets")
			pieces := rapid.SliceOf(rapid.StringMatching(`[ab]{0,9}`)).Draw(t, "pieces")
			secrets := redact.New(values, nil)
			var out strings.Builder
			w := secrets.Writer(&out)
			for _, piece := range pieces {
				Expect(w.Write([]byte(piece))).To(Equal(len(piece)))
			}
			Expect(w.Flush()).To(Succeed())
			Expect(out.String()).To(Equal(secrets.Values().String(strings.Join(pieces, ""))))
			for _, value := range values {
				Expect(out.String()).NotTo(ContainSubstring(value))
			}
		})
	})

	It("hold back only what may become one", func() {
		var out strings.Builder
		Expect(redact.New([]string{"hunter22"}, nil).Writer(&out).Write([]byte("ready hun"))).Error().NotTo(HaveOccurred())
		Expect(out.String()).To(Equal("ready "))
	})

	It("follow the kubelet's updates of a folder", func() {
		dir := GinkgoT().TempDir()
		publish := func(value string) {
			Expect(os.Mkdir(filepath.Join(dir, ".."+value), 0o700)).To(Succeed())
			Expect(os.WriteFile(filepath.Join(dir, ".."+value, "key"), []byte(value), 0o600)).To(Succeed())
			Expect(os.Symlink(".."+value, filepath.Join(dir, "..new"))).To(Succeed())
			Expect(os.Rename(filepath.Join(dir, "..new"), filepath.Join(dir, "..data"))).To(Succeed())
		}
		publish("old-value")
		Expect(os.Symlink("..data/key", filepath.Join(dir, "key"))).To(Succeed())
		secrets := redact.New(nil, []string{dir})
		publish("new-value")
		Expect(secrets.Values().String("old-value new-value")).To(Equal("[REDACTED] [REDACTED]"))
	})
})
