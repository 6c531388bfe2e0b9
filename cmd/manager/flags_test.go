package main

import (
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestManagerCommand(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Manager command")
}

type environment map[string]string

func parse(line string, env environment) (flags, error) {
	return parseFlags(strings.Fields(line), func(name string) string { return env[name] }, io.Discard)
}

var _ = Describe("The manager's flags", func() {
	DescribeTable("choose what is logged", func(line string, env environment, want string) {
		parsed, err := parse(line, env)
		Expect(err).NotTo(HaveOccurred())
		var out strings.Builder
		log := logr.FromSlogHandler(parsed.logHandler(&out))
		log.Error(errors.New("cause"), "A failure")
		log.Info("An event")
		log.V(1).Info("A decision")
		log.V(8).Info("A request's body")
		levels := regexp.MustCompile(`ERROR|INFO|DEBUG[^"]*`).FindAllString(out.String(), -1)
		Expect(levels).To(Equal(strings.Fields(want)))
	},
		Entry("by default", "", nil, "ERROR INFO"),
		Entry("from the environment", "", environment{"BELAY_LOG_LEVEL": "debug"}, "ERROR INFO DEBUG"),
		Entry("with the flag first", "--log-level error", environment{"BELAY_LOG_LEVEL": "debug"}, "ERROR"),
	)

	DescribeTable(
		"serve profiles only when asked, and only on loopback",
		func(line string, env environment, want string) {
			parsed, err := parse(line, env)
			Expect(err).NotTo(HaveOccurred())
			Expect(parsed.pprofAddress).To(Equal(want))
		},
		Entry("by default", "", nil, ""),
		Entry("by the flag", "--pprof", nil, "127.0.0.1:6060"),
		Entry("by the environment", "", environment{"BELAY_PPROF": "true"}, "127.0.0.1:6060"),
	)

	It("leave a command its own arguments", func() {
		parsed, err := parse("restore --replace", nil)
		Expect(err).NotTo(HaveOccurred())
		Expect(parsed.command).To(Equal([]string{"restore", "--replace"}))
	})

	It("refuse a wrong value with the right ones", func() {
		Expect(parse("--log-level loud", nil)).Error().To(MatchError(ContainSubstring("error, info or debug")))
		Expect(parse("", environment{"BELAY_PPROF": ":6060"})).Error().To(MatchError(ContainSubstring("true or false")))
	})
})
