// Package hack tests the scripts in hack/.
package hack

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestHack(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Scripts")
}

// machine is a folder that the real apt takes for the root of a Debian machine. Its dpkg only writes down its calls.
type machine struct{ root string }

func newMachine() machine {
	if _, err := exec.LookPath("apt-get"); err != nil {
		Skip("this needs Debian's apt")
	}
	m := machine{GinkgoT().TempDir()}
	for _, folder := range []string{"etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial",
		"var/cache/apt/archives/partial", "var/log/apt"} {
		Expect(os.MkdirAll(m.path(folder), 0o755)).To(Succeed())
	}
	m.append("etc/apt/sources.list", "deb [trusted=yes] copy:"+m.path("mirror")+" ./\n")
	m.append("apt.conf", fmt.Sprintf("Dir %q; Dir::State::status %q; Dir::Bin::dpkg %q; APT::Sandbox::User \"root\";\n",
		m.root, m.path("var/lib/dpkg/status"), m.path("dpkg")))
	m.append("dpkg", "#!/bin/sh\necho \"$@\" | grep -v -e --print -e --assert >>"+m.path("dpkg.log")+"\nexit 0\n")
	m.append("dpkg.log", "")
	return m
}

func (m machine) path(name string) string { return filepath.Join(m.root, name) }

func (m machine) append(name, text string) {
	Expect(os.MkdirAll(filepath.Dir(m.path(name)), 0o755)).To(Succeed())
	before, _ := os.ReadFile(m.path(name)) // It may not exist yet.
	Expect(os.WriteFile(m.path(name), append(before, text...), 0o755)).To(Succeed())
}

func control(name, version string, fields []string) string {
	return fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: none\nDescription: test\n%s",
		name, version, strings.Join(append(fields, ""), "\n"))
}

// has marks version 1 of a package as installed.
func (m machine) has(name string, fields ...string) {
	m.append("var/lib/dpkg/status", control(name, "1", fields)+"Status: install ok installed\n\n")
}

// offers puts version 2 of a package, with one program, on the machine's mirror.
func (m machine) offers(name string, fields ...string) {
	m.append("source/"+name+"/DEBIAN/control", control(name, "2", fields))
	m.append("source/"+name+"/usr/bin/"+name, "#!/bin/sh\n")
	m.append("mirror/Packages", control(name, "2", fields))
	file := m.path("mirror/" + name + ".deb")
	Expect(exec.Command("dpkg-deb", "--build", m.path("source/"+name), file).Run()).To(Succeed())
	data, err := os.ReadFile(file)
	Expect(err).NotTo(HaveOccurred())
	m.append("mirror/Packages",
		fmt.Sprintf("Filename: ./%s.deb\nSize: %d\nSHA256: %x\n\n", name, len(data), sha256.Sum256(data)))
}

// run runs shell commands that may call the functions of the native cluster.
func (m machine) run(commands string) (string, error) {
	const prelude = "source ../../hack/env.sh; source ../../hack/cluster-native.sh; "
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", prelude+commands)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "APT_CONFIG=" + m.path("apt.conf"),
		"DPKG_ADMINDIR=" + m.path("var/lib/dpkg"), "BELAY_CACHE=" + m.path("cache")}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (m machine) dpkgCalls() string {
	calls, err := os.ReadFile(m.path("dpkg.log"))
	Expect(err).NotTo(HaveOccurred())
	return string(calls)
}

var _ = Describe("The local cluster's packages", func() {
	var m machine
	BeforeEach(func() {
		m = newMachine()
		m.has("docker-ce", "Depends: containerd.io")
		m.has(
			"containerd.io",
			"Conflicts: containerd, runc",
			"Provides: containerd, runc",
			"Replaces: containerd, runc",
		)
		m.has("busybox")
		for _, name := range []string{"iptables", "iproute2", "conntrack", "libseccomp2", "procps", "e2fsprogs"} {
			m.has(name)
			m.offers(name)
		}
		m.offers("containerd", "Depends: runc")
		m.offers("runc")
		m.offers("containernetworking-plugins")
		m.offers("busybox-static", "Conflicts: busybox")
	})

	It("leave Docker's in place, and still give the cluster its runtime", func() {
		out, err := m.run("install_packages; type -P containerd runc")
		Expect(m.dpkgCalls()).To(BeEmpty())
		Expect(err).NotTo(HaveOccurred(), out)
		Expect(out).To(HaveSuffix("%[1]s/containerd\n%[1]s/runc\n", m.path("cache/container-runtime/usr/bin")))
	})

	Context("for root", func() {
		BeforeEach(func() {
			if os.Geteuid() != 0 {
				Skip("only root installs packages")
			}
		})

		It("are added where they are missing, and none is upgraded", func() {
			m.offers("mmdebstrap")
			out, err := m.run("debian_packages iptables mmdebstrap")
			Expect(err).NotTo(HaveOccurred(), out)
			Expect(m.dpkgCalls()).To(And(ContainSubstring("mmdebstrap"), Not(ContainSubstring("iptables"))))
		})

		DescribeTable("are refused where apt would touch another", func(relation, touched string) {
			m.offers("mmdebstrap", relation)
			out, err := m.run("debian_packages mmdebstrap")
			Expect(m.dpkgCalls()).To(BeEmpty())
			Expect(err).To(HaveOccurred())
			Expect(out).To(ContainSubstring("would remove or replace " + touched))
		},
			Entry("by removing it", "Conflicts: docker-ce", "docker-ce"),
			Entry("by upgrading it", "Depends: iptables (>= 2)", "iptables"),
		)
	})
})
