package tools_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"belay.dev/belay/agent-runner/clip"
	"belay.dev/belay/agent-runner/redact"
	"belay.dev/belay/agent-runner/tools"
)

var _ = Describe("A command's output", func() {
	DescribeTable("is what a terminal would show", func(command, want string) { Expect(sh(command)).To(Equal(want)) },
		Entry("of progress bars", `printf '\rget %d%%' $(seq 9000); echo; echo WARNING; printf '\rput %d%%' $(seq 9000)`,
			"get 9000%\nWARNING\nput 9000%"),
		Entry("of lines that are drawn again", `printf 'a 1\nb 1\n\033[2A\033[Ka 2\n\033[Kb 2\n'`, "a 2\nb 2\n"),
		Entry("of colours, even in a Secret", `echo "x $TOKEN" | grep --color=always 456`, "x [REDACTED]\n"),
		Entry("of a Secret that is partly overwritten", `printf "$TOKEN\rab\n"`, "abEDACTED]\n"),
		Entry("of an error before the screen is cleared", `printf 'error\n\033[2J\033[3J\033cok\n'`, "error\nok\n"),
		Entry("of rarer colours and modes", `printf '\033[38:5:1mred\033[>4;2m\033[2 q\n'`, "red\n"),
		Entry("of a title that never ends", `printf '\033]0;title\nnext\n'`, "0;title\nnext\n"),
		Entry("and is left alone if it is plain", `printf 'a \r\n\tb  \n\n'`, "a \r\n\tb  \n\n"),
	)

	It("passes any control sequences without harm to what follows them", func() {
		pieces := rapid.SampledFrom([]string{"\x1b", "[", "]", "_", "?", ";", "0", "2", "999999", "A", "B", "C", "H", "J", "K", "M",
			"7", "8", "(", "\\", "\a", "\b", "\r", "\n", "x", "\xff", "é", strings.Repeat("y", 999), strings.Repeat("\n", 99)})
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			noise := strings.Join(rapid.SliceOfN(pieces, 0, 40).Draw(t, "noise"), "")
			NewWithT(t).Expect(clip.Shown("\x1b[m" + noise + "\n\nthe end\n")).To(ContainSubstring("the end"))
		})
	})

	It("loses no line that scrolls off the screen", func() {
		Expect(sh(`printf '\033[1m'; seq 2000`)).To(Equal(sh(`seq 2000`)))
	})

	Context("that is long", func() {
		var path string
		BeforeEach(func() {
			workspace.Outputs = &tools.Outputs{Dir: filepath.Join(GinkgoT().TempDir(), "task")}
			path = regexp.MustCompile(`/\S+\.txt`).FindString(sh(`seq 50000; echo $TOKEN; seq 50000`))
		})

		It("is kept whole and redacted, for each tool that reads", func() {
			Expect(call("Read", args{"file_path": path, "offset": 50001, "limit": 1}).Text).To(HavePrefix(" 50001\t[REDACTED]\n"))
			Expect(call("ReadOutput", args{"file_path": path, "offset": 100001})).To(says("100001\t50000\n"))
			Expect(call("Grep", args{"pattern": "^25000$", "path": path, "output_mode": "count"})).To(says(path + ":2\n"))
			Expect(os.ReadFile(path)).NotTo(ContainSubstring(secret))
		})

		It("is said to be gone if it has not been put back", func() {
			workspace.Outputs.Remove()
			Expect(call("Read", args{"file_path": path})).To(fails("the store did not give it back"))
			Expect(call("ReadOutput", args{"file_path": path})).To(fails("the store did not give it back"))
		})

		It("is all that ReadOutput reads", func() {
			sh(`echo private >f`)
			Expect(call("ReadOutput", args{"file_path": workspace.Dir + "/f"})).To(fails("not a file that a result has named"))
		})

		It("says so if it cannot be kept", func() {
			workspace.Outputs.Dir = filepath.Join(path, "no", "folder")
			Expect(sh(`seq 50000`)).To(ContainSubstring("could not be kept"))
		})
	})
})

var _ = Describe("A file outside the workspace", func() {
	var outside string
	BeforeEach(func() {
		outside = filepath.Dir(workspace.Dir)
		// The kubelet lays out a mount like this.
		sh(`cd ..; echo "scratch $TOKEN" >scratch; mkdir -p m/..v1; ln -s ..v1 m/..data; ln -s ..data/conf m/conf
			printf 'u=admin\np=hunter2\n' >m/..v1/conf`)
	})

	It("can be read and not changed by an agent with Bash", func() {
		workspace.ReadsAnywhere = true
		Expect(call("Read", args{"file_path": "../scratch"})).To(says("     1\tscratch [REDACTED]\n"))
		Expect(call("Write", args{"file_path": "../scratch", "content": ""})).To(fails("outside the workspace"))
		Expect(call("Read", args{"file_path": "/proc/self/environ"})).To(fails("use Bash"))
	})

	It("can be read in the agent's own mounts, and nowhere else", func() {
		workspace.Mounts = []string{outside + "/m"}
		Expect(call("Read", args{"file_path": outside + "/m/conf", "limit": 1}).Text).To(HavePrefix("     1\tu=admin\n"))
		Expect(call("Glob", args{"pattern": outside + "/m/**"})).To(says(outside + "/m/conf\n"))
		Expect(call("Grep", args{"pattern": "u=", "path": outside + "/m"})).To(says(outside + "/m/conf:1:u=admin\n"))
		Expect(call("Read", args{"file_path": outside + "/m/../scratch"})).To(fails("outside the workspace"))
	})

	It("gives away nothing of a mounted Secret, however short its lines are", func() {
		workspace.Mounts = []string{outside + "/m"}
		workspace.Secrets = redact.New(nil, workspace.Mounts)
		Expect(call("Read", args{"file_path": outside + "/m/conf"})).To(says("     1\t[REDACTED]\n"))
		Expect(call("Grep", args{"pattern": "p=h", "path": outside + "/m"})).To(says("No line matches."))
	})
})

var _ = Describe("A search", func() {
	BeforeEach(func() {
		sh(`echo .venv >.gitignore; mkdir .venv; echo hit | tee .venv/x.py a.sh b.md; printf '\0hit' >c.bin`)
	})

	It("says what it has passed over", func() {
		Expect(call("Grep", args{"pattern": "hit"})).To(says("/w/a.sh:1:hit\n/w/b.md:1:hit\n[Passed over: 1 binary file(s).]\n"))
		Expect(call("Glob", args{"pattern": "**/*.py"}).Text).To(ContainSubstring("1 ignored path(s)"))
		Expect(call("Grep", args{"pattern": "hit", "glob": "*.rs"}).Text).To(HavePrefix("No file was searched."))
	})

	It("enters an ignored folder that it is pointed at", func() {
		Expect(call("Glob", args{"pattern": ".venv/*"})).To(says("/w/.venv/x.py\n"))
	})

	It("obeys each argument or refuses it", func() {
		Expect(call("Grep", args{"pattern": "hit", "type": "sh"})).To(says("/w/a.sh:1:hit\n"))
		Expect(call("Grep", args{"pattern": "hit", "type": "cobol"})).To(fails("not one of"))
		Expect(call("Grep", args{"pattern": "hit", "multiline": true})).To(fails(`no argument "multiline"`))
		Expect(call("Grep", args{"pattern": "hit", "-c": true})).To(fails(`no argument "-c"`))
		Expect(call("Grep", args{"pattern": `a\nb`})).To(fails("line break"))
		Expect(call("Read", args{"file_path": "a.sh", "offset": -1})).To(fails("not negative"))
		Expect(call("Bash", args{"command": "touch made", "cwd": "/"})).To(fails(`no argument "cwd"`))
		Expect(filepath.Join(workspace.Dir, "made")).NotTo(BeAnExistingFile())
	})

	It("gives all its rows page by page, in order", func() {
		sh(`mkdir many; cd many; for i in $(seq 1000 1399); do echo "hit $i" >$i; done`)
		workspace.Outputs = &tools.Outputs{Room: 4000}
		var rows []string
		for more := true; more; {
			page := call("Grep", args{"pattern": "hit", "path": "many", "offset": len(rows)}).Text
			rows, more = append(rows, rowsOf(page)...), strings.Contains(page, "There is more")
		}
		workspace.Outputs = nil
		Expect(rows).To(Equal(rowsOf(sh(`grep -n hit $PWD/many/*`))))
	})
})
