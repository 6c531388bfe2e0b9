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
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/pictures"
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

	It("leave out one that is only for people to choose, unless it is mounted", func() {
		sh(`sed -i '2i disable-model-invocation: true' .agents/skills/release/SKILL.md ../mount/..v1/SKILL.md`)
		Expect(workspace.Skills(true)).To(HaveField("Usable", HaveExactElements(HaveField("Description", "From a ConfigMap."))))
	})

	It("may have other fields that are not YAML", func() {
		sh(`sed -i '3i argument-hint: [version] [branch]' .agents/skills/release/SKILL.md`)
		Expect(workspace.Skills(true).Usable).To(ContainElement(HaveField("Description", "Use when: asked to release.")))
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
	It("shows a PDF that is longer than any page, and keeps it for the pages that follow", func() {
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(pictures.PDF(6, 1<<20))
		}))
		DeferCleanup(site.Close)
		sight := tools.Sight{Tokens: 2 * protocol.PageTokens, Bytes: 6 << 20, Count: 20}
		workspace.Outputs = &tools.Outputs{Dir: filepath.Join(GinkgoT().TempDir(), "task"), Sight: sight}
		Expect(call("WebFetch", args{"url": site.URL})).To(And(HaveField("Media", HaveExactElements(HaveField("Pages", 2))),
			HaveField("Text", HaveSuffix(`pages 1-2 of a PDF with 6; read on with pages "3-6"]`))))
		workspace.Outputs.Sight = sight
		kept := workspace.Outputs.TakeNew()[0].Path
		Expect(call("Read", args{"file_path": kept, "pages": "6"}).Media).To(HaveLen(1))
	})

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
