package tools_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/tools"
)

var _ = Describe("A survey of the workspace", func() {
	It("has AGENTS.md, or else CLAUDE.md, redacted and bounded", func() {
		sh(`mkdir .git; echo "claude $TOKEN" >CLAUDE.md`)
		Expect(workspace.Survey(100)).To(And(HaveField("Repository", true), HaveField("Notes", "claude [REDACTED]\n")))
		sh(`echo agents >AGENTS.md`)
		Expect(workspace.Survey(3)).To(And(HaveField("NotesFile", "AGENTS.md"), HaveField("Notes", "age"), HaveField("NotesCut", true)))
	})

	It("follows no link out of it", func() {
		workspace.ReadsAnywhere = true
		sh(`echo private >../outside; ln -s ../outside AGENTS.md`)
		Expect(workspace.Survey(100).Notes).To(BeEmpty())
	})
})

var _ = Describe("Skills", func() {
	var mount string
	BeforeEach(func() {
		mount = filepath.Join(filepath.Dir(workspace.Dir), "mount")
		workspace.Mounts = []string{mount}
		sh(`skill() { mkdir -p $1; printf -- '---\nname: %s\ndescription: %s\n---\n%s\n' "$2" "$3" "$4" >$1/SKILL.md; }
			skill .agents/skills/release release 'Use when: asked to release.' 'Tag it.'; echo steps >.agents/skills/release/more.md
			skill .claude/skills/style style 'From the repository.' 'Spaces.'
			skill .claude/skills/bad Bad_Name Broken. Never.
			skill ../mount/..v1 style '"From a ConfigMap."' 'Tabs.'; ln -s ..v1 ../mount/..data; ln -s ..data/SKILL.md ../mount`)
	})
	load := func(fromWorkspace bool, in args) tools.Result {
		input, _ := json.Marshal(in)
		return workspace.SkillTools(workspace.Skills(fromWorkspace).Usable)[0].Run(context.Background(), input)
	}

	It("are listed by name and description, with a ConfigMap's first", func() {
		skill := func(name, description string) OmegaMatcher {
			return And(HaveField("Name", name), HaveField("Description", description))
		}
		Expect(workspace.Skills(true).Usable).To(HaveExactElements(skill("style", "From a ConfigMap."), skill("release", "Use when: asked to release.")))
	})

	It("are loaded on use, with their other files and nothing else", func() {
		Expect(load(true, args{"name": "style"}).Text).To(And(ContainSubstring(mount), ContainSubstring("Tabs.")))
		Expect(load(true, args{"name": "release", "file_path": "more.md"}).Text).To(HaveSuffix("1\tsteps\n"))
		Expect(load(true, args{"name": "release", "file_path": "../../../f"})).To(fails("not a path within"))
		Expect(load(true, args{"name": "Bad_Name"})).To(fails("the skills are style, release"))
	})

	It("come only from mounts for an agent that cannot read the workspace, and bring no tool if there are none", func() {
		Expect(load(false, args{"name": "release"})).To(fails("no skill"))
		workspace.Mounts = nil
		Expect(workspace.SkillTools(workspace.Skills(false).Usable)).To(BeEmpty())
	})
})

var _ = Describe("WebFetch", func() {
	It("goes through the Pod's proxy, and redacts and bounds the page", func() {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, "<html><h1>"+r.Host+" "+secret+"</h1>"+strings.Repeat("<p>text</p>", 9000))
		}))
		DeferCleanup(proxy.Close)
		workspace.Processes = process.NewGroup(workspace.Dir, []string{"http_proxy=" + proxy.URL})
		workspace.Outputs = &tools.Outputs{Dir: filepath.Join(GinkgoT().TempDir(), "task")}
		// Loopback would bypass the proxy. This is no valid name, so it is never looked up or dialed.
		Expect(call("WebFetch", args{"url": "http://no..name/"}).Text).To(
			And(HavePrefix("# no..name [REDACTED]\n"), ContainSubstring("which has it all")))
	})
})
