package loop_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/pictures"
	"belay.dev/belay/test/scripted"
)

// withFiles returns a world with the real Bash and Read, on a folder with these files.
func withFiles(api scripted.API, script scripted.Script, options scripted.Options, files map[string][]byte) *world {
	w := newWorld(api, script, options)
	DeferCleanup(w.model.Close)
	dir := w.useWorkspace("Bash", "Read")
	for name, content := range files {
		Expect(os.WriteFile(filepath.Join(dir, name), content, 0o600)).To(Succeed())
	}
	return w
}

func opens(files ...string) (reply scripted.Reply) {
	for _, file := range files {
		reply = reply.And("Read", scripted.Args{"file_path": file})
	}
	return reply
}

func (w *world) refusals() (words []string) {
	for _, call := range w.model.Calls() {
		if call.Refused != "" {
			words = append(words, call.Refused)
		}
	}
	return words
}

var _ = Describe("Images and PDFs", func() {
	chart := pictures.PNG(280, 140)
	files := map[string][]byte{"chart.png": chart, "other.png": pictures.PNG(28, 28), "book.pdf": pictures.PDF(150, 0)}
	isChart := HaveField("Content", chart)
	var none scripted.Options

	Describe("in a result", onEachAPI(func(api scripted.API) {
		It("reach the model, and are in the store and not in the journal", func() {
			first := thinking(opens("chart.png").And("Read", scripted.Args{"file_path": "book.pdf", "pages": "101-102"}))
			w := withFiles(api, calls(first.And("Bash", scripted.Args{"command": "echo hi"}), done), none, files)
			Expect(w.run().End).To(completeWith("Done."))
			Expect(w.last().Media).To(HaveExactElements(isChart, HaveField("Pages", 2)))
			Expect(w.results()).To(HaveExactElements(HaveSuffix("chart.png: an image of 280×140 pixels]"),
				ContainSubstring("pages 101-102 of a PDF with 150"), "hi\n"))
			Expect(w.Reasons()).To(BeEmpty())
			Expect(w.Packs).To(HaveLen(2))
			Expect(w.Entries).To(ContainElement(HaveField("Attachments", HaveExactElements(HaveField("Tokens", 50)))))
			Expect(w.Bytes).To(BeNumerically("<", 8<<10))
		})

		It("become a note for a model that turns out to have no vision", func() {
			w := withFiles(api, calls(opens("chart.png"), done, opens("other.png", "book.pdf"), done), scripted.Options{TextOnly: true}, files)
			Expect(w.run().End).To(completeWith("Done."))
			Expect(w.Reasons()).To(Equal([]string{"RequestAdapted", "MediaDropped"}))
			Expect(w.results()).To(HaveExactElements(ContainSubstring("is not shown: this model cannot see images"),
				ContainSubstring("an image, which this model cannot see"), ContainSubstring("a PDF, which this model cannot read")))
			Expect(w.refusals()).To(HaveLen(1))
		})

		DescribeTable("keep every request valid and within the window, however many there are", func(window int) {
			many := map[string][]byte{"book.pdf": files["book.pdf"], "tall.png": pictures.PNG(20, 9000), "torn.png": chart[:60]}
			names := []string{"tall.png", "torn.png"}
			for i := range 110 {
				names = append(names, fmt.Sprint(i, ".png"))
				many[names[len(names)-1]] = pictures.PNG(100+i, 100+600*(i%25/24))
			}
			// The model asks at once for all that it has not seen, and then for the last pages of the book.
			widths, pages := map[int]bool{}, map[string]bool{}
			w := withFiles(api, func(r *scripted.Request) scripted.Reply {
				if forSummary(r) {
					return scripted.Say("I have looked at some.")
				}
				for _, m := range r.Media {
					widths[m.Width] = true
					for _, page := range regexp.MustCompile(`\(Page \d+\)`).FindAll(m.Content, -1) {
						pages[string(page)] = true
					}
				}
				var reply scripted.Reply
				for i, name := range names {
					if len(reply.ToolCalls) < 40 && (callNumber(r) == 1 || i >= 2 && !widths[98+i]) {
						reply = reply.And("Read", scripted.Args{"file_path": name})
					}
				}
				if reply.ToolCalls == nil && len(pages) < 25 {
					reply = scripted.Use("Read", scripted.Args{"file_path": "book.pdf", "pages": fmt.Sprint(126+len(pages), "-")})
				}
				if reply.ToolCalls == nil {
					return done
				}
				return thinking(reply)
			}, scripted.Options{ContextWindow: window}, many)
			w.task.Models[0].ContextWindow = int32(window)
			Expect(w.run().End).To(completeWith("Done."))
			Expect(w.refusals()).To(BeEmpty())
			Expect(pages).To(And(HaveLen(25), HaveKey("(Page 150)")))
			Expect(w.Reasons()).To(HaveEach(BeElementOf("MediaDropped", "ContextCompacted")))
		}, Entry("where that is unknown", 0), Entry("where that is 16,000 tokens", 16000))
	}))

	const api = scripted.Anthropic

	It("are not sent to a model that is marked textOnly", func() {
		w := withFiles(api, calls(opens("chart.png"), done), none, files)
		w.task.Models[0].TextOnly = true
		Expect(w.run().results()).To(HaveExactElements(ContainSubstring("cannot see")))
		Expect(w.last().Media).To(BeEmpty())
	})

	DescribeTable("are taken out if the provider refuses them in words of its own", func(status int) {
		w := withFiles(api, func(r *scripted.Request) scripted.Reply {
			switch {
			case len(r.Media) == 2:
				return scripted.Fail(status, "Nope.")
			case r.Turn() < 2:
				return thinking(opens([]string{"chart.png", "book.pdf"}[r.Turn()]))
			}
			return done
		}, none, files)
		Expect(w.run().End).To(completeWith("Done."))
		Expect(w.last().Media).To(HaveExactElements(isChart))
		Expect(w.last().Result()).To(HaveSuffix("book.pdf is not shown: the model's provider refused it.]"))
		Expect(w.last().Messages[1].Thought).To(BeTrue())
	}, Entry("as invalid", http.StatusBadRequest), Entry("as its own fault", http.StatusInternalServerError))

	It("do not hide a refusal that has another cause", func() {
		w := withFiles(api, calls(opens("chart.png"), opens("other.png"), scripted.Fail(400, "No such model.")), none, files)
		Expect(w.run().End).To(failWith("InvalidRequest", "No such model."))
		Expect(w.Reasons()).To(Equal([]string{"MediaDropped", "MediaDropped"}))
	})

	It("are as many as a server says that it takes, the newest first", func() {
		w := withFiles(scripted.OpenAIChat, scripted.Turns(opens("other.png"), opens("chart.png"), opens("chart.png"), done),
			scripted.Options{MaxImages: 1}, files)
		Expect(w.run().last().Media).To(HaveExactElements(isChart))
		Expect(w.refusals()).To(HaveLen(1))
	})

	It("stay within the size of a request", func() {
		large := opens("noise.png", "noise.png", "noise.png")
		w := withFiles(api, scripted.Turns(large, large, large, done), none, map[string][]byte{"noise.png": pictures.Noise(850, 850)})
		Expect(w.run().last().Media).To(HaveLen(2))
		Expect(w.last().Results()[2].Text).To(HaveSuffix("Read it again in the next turn"))
		Expect(w.model.Calls()).To(HaveEach(HaveField("Request.Body", WithTransform(func(body []byte) int { return len(body) },
			BeNumerically("<", 17<<20)))))
	})

	It("are seen although the store is full, and a later Pod tells the model that they are gone", func() {
		w := withFiles(api, scripted.Turns(opens("chart.png"), scripted.Use("Bash", scripted.Args{"command": "seq 100000"}), done), none, files)
		writes := 0
		w.Intercept = func(operation string, after bool) int {
			if operation == "attachments/packs" {
				writes++
				return protocol.StatusStoreFull
			}
			if operation == "entries" && after && writes == 2 {
				writes++
				return http.StatusGone
			}
			return 0
		}
		Expect(w.run().End).To(completeWith("Done."))
		Expect(w.model.Calls()[1].Media).To(HaveExactElements(isChart))
		Expect(w.results()).To(HaveExactElements(HaveSuffix("is not shown: the store did not give it back.]"),
			ContainSubstring("lasts only as long as this Pod")))
	})
})

var _ = Describe("Attachments", func() {
	chart := pictures.PNG(280, 140)
	outputPath := regexp.MustCompile(`/\S+\.txt`)
	script := func(r *scripted.Request) scripted.Reply {
		switch r.Turn() {
		case 0:
			return thinking(opens("chart.png").And("Bash", scripted.Args{"command": "seq 100000"}))
		case 1:
			path := outputPath.FindString(r.Result())
			return thinking(scripted.Use("Read", scripted.Args{"file_path": path, "offset": 50000, "limit": 1}).
				And("Bash", scripted.Args{"command": "grep -rhx 60000 " + filepath.Dir(path)}))
		}
		return done
	}
	begin := func() *world {
		return withFiles(scripted.Anthropic, script, scripted.Options{}, map[string][]byte{"chart.png": chart})
	}

	It("outlast a Pod that is killed at any write after the result's", func() {
		for write := 3; write <= 5; write++ {
			w := begin()
			w.killAt("entries", write, true)
			Expect(w.lease()).To(MatchError(protocol.ErrLeaseLost))
			w.config.Outputs.Remove()
			Expect(w.run().End).To(completeWith("Done."))
			Expect(w.last().Media).To(HaveExactElements(HaveField("Content", chart)))
			Expect(w.last().Result()).To(And(HavePrefix(" 50000\t50000\n"), MatchRegexp(`60000\n$|interrupted`)))
			Expect(w.model.Count()).To(Equal(3))
		}
	})

	It("are there for a later attempt, which has another folder", func() {
		first := begin().run()
		first.config.Outputs.Remove()
		retry := first.from(2, script)
		retry.useWorkspace("Bash", "Read")
		retry.config.Outputs.Dir, retry.Packs = filepath.Join(filepath.Dir(first.config.Outputs.Dir), "retry"), first.Packs
		Expect(retry.run().last().Result()).To(And(HavePrefix(" 50000\t50000\n"), HaveSuffix("60000\n")))
		Expect(retry.last().Media).To(HaveLen(1))
		retry.config.Outputs.Remove()
		Expect(first.config.Outputs.Dir).NotTo(BeADirectory())
	})

	It("are said to be gone if the store has lost them", func() {
		w := begin()
		w.killAt("entries", 3, true)
		Expect(w.lease()).To(MatchError(protocol.ErrLeaseLost))
		w.config.Outputs.Remove()
		w.Packs = nil
		Expect(w.run().End).To(completeWith("Done."))
		Expect(w.results()[0]).To(HaveSuffix("the store did not give it back.]"))
		Expect(w.results()[2]).To(ContainSubstring("is gone"))
	})
})

var _ = It("A skill that cannot be used is reported once, and the task goes on", func() {
	w := start(scripted.Anthropic, calls(look("x"), done))
	dir := GinkgoT().TempDir()
	for i := range 12 {
		folder := filepath.Join(dir, ".agents/skills", fmt.Sprintf("s%02d", i))
		Expect(os.MkdirAll(folder, 0o700)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(folder, "SKILL.md"), []byte(strings.Repeat("---\nname: x\n---\n", i)), 0o600)).To(Succeed())
	}
	w.config.Skills = tools.Workspace{Dir: dir}.Skills(true)
	w.killAt("entries", 2, true)
	Expect(w.run().End).To(completeWith("Done."))
	Expect(w.Reasons()).To(And(HaveLen(10), HaveEach("SkillInvalid")))
	Expect(w.Entries).To(ContainElements(HaveField("Text", HaveSuffix("s00 is left out: SKILL.md is empty, or cannot be read as text")),
		HaveField("Text", HaveSuffix("s09 is left out: it has no description; 2 more are left out too"))))
})
