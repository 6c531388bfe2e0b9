package tools_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/agent-runner/process"
	"belay.dev/belay/agent-runner/tools"
)

// conversation calls the tools and keeps their Knowledge as the loop does.
type conversation struct {
	memory *tools.Memory
	alone  bool
}

func newConversation() *conversation {
	c := &conversation{memory: &tools.Memory{Secrets: workspace.Secrets}}
	c.memory.Since = time.Now()
	c.memory.Alone = func(context.Context) bool { return c.alone }
	// Files are stamped by a clock that ticks every few milliseconds.
	Eventually(func() time.Time {
		file, err := os.Create(filepath.Join(GinkgoT().TempDir(), "clock"))
		Expect(err).NotTo(HaveOccurred())
		defer func() { _ = file.Close() }()
		info, _ := file.Stat()
		return info.ModTime()
	}).Should(BeTemporally(">", c.memory.Since))
	return c
}

// call makes a call within the present turn.
func (c *conversation) call(name string, in args) tools.Result {
	w := workspace
	w.Memory = c.memory
	tool := w.Tools([]string{name})[0]
	if !tool.ReadOnly {
		c.memory.Started(name)
	}
	input, _ := json.Marshal(in)
	c.memory.Finding = tools.Finding{}
	result := tool.Run(context.Background(), input)
	c.memory.Finding.Redacted = c.memory.HidesSecret(result.Text)
	c.memory.Add(c.memory.Finding)
	return result
}

// turn makes a call in a turn of its own.
func (c *conversation) turn(name string, in args) tools.Result {
	defer c.memory.Replied()
	return c.call(name, in)
}

var _ = Describe("A file that tasks share", func() {
	succeeds, unseen := HaveField("IsError", false), fails("not seen")
	read, write := args{"file_path": "f"}, args{"file_path": "f", "content": "mine\n"}
	edit := func(from, to string) args { return args{"file_path": "f", "old_string": from, "new_string": to} }
	var mine *conversation
	BeforeEach(func() {
		sh(`printf 'one\ntwo\nthree\n' >f`)
		mine = newConversation()
	})

	It("may be replaced unread if it is older than the task, and again after that", func() {
		Expect(mine.turn("Edit", edit("one", "1"))).To(succeeds)
		Expect(mine.turn("Write", write)).To(succeeds)
		Expect(mine.turn("Write", args{"file_path": "f", "content": "again"})).To(succeeds)
	})

	DescribeTable("is not replaced over a change that the model has not seen", func(before, after func()) {
		before()
		sh(`sed -i s/three/theirs/ f`)
		after()
		Expect(mine.turn("Write", write)).To(unseen)
		Expect(sh(`cat f`)).To(ContainSubstring("theirs"))
		mine.turn("Read", read)
		Expect(mine.turn("Write", write)).To(succeeds)
	},
		Entry("with no Read", func() {}, func() {}),
		Entry("after a Read", func() { mine.turn("Read", read) }, func() {}),
		Entry("after an Edit that kept the change", func() { mine.turn("Read", read) },
			func() { Expect(mine.turn("Edit", edit("one", "1"))).To(succeeds) }),
		Entry("with a Read in the same turn", func() {}, func() { mine.call("Read", read) }),
		Entry("after a Read of the start", func() {}, func() { mine.turn("Read", args{"file_path": "f", "limit": 1}) }),
		Entry("after a Read of the end", func() {}, func() { mine.turn("Read", args{"file_path": "f", "offset": 3}) }),
		Entry("after a command, while another task ran", func() {}, func() { mine.turn("Bash", args{"command": "true"}) }),
		Entry("by something that is no task", func() { mine.alone = true }, func() {}),
	)

	It("counts as seen once it is read page by page", func() {
		sh(`echo four >>f`)
		mine.turn("Read", args{"file_path": "f", "limit": 2})
		mine.turn("Read", args{"file_path": "f", "offset": 3})
		Expect(mine.turn("Write", write)).To(succeeds)
	})

	It("may be replaced after the task's own command, if no other task ran", func() {
		mine.alone = true
		mine.turn("Read", read)
		mine.turn("Bash", args{"command": "echo four >>f"})
		Expect(mine.turn("Write", write)).To(succeeds)
	})

	It("is not made again after a removal that the model has not seen", func() {
		mine.turn("Read", read)
		sh(`rm f`)
		Expect(mine.turn("Write", write)).To(fails("removed"))
		mine.turn("Read", read)
		Expect(mine.turn("Write", write)).To(succeeds)
	})

	// together runs a function for each of eight tasks at once.
	together := func(work func(task int, c *conversation)) {
		var tasks []*conversation
		for range 8 {
			tasks = append(tasks, newConversation())
		}
		var all sync.WaitGroup
		for i, c := range tasks {
			all.Go(func() {
				defer GinkgoRecover()
				work(i, c)
			})
		}
		all.Wait()
	}

	It("is made by only one of the tasks that try at once", func() {
		made := make(chan int, 8)
		together(func(task int, c *conversation) {
			if !c.turn("Write", args{"file_path": "new", "content": fmt.Sprint(task)}).IsError {
				made <- task
			}
		})
		Expect(made).To(HaveLen(1))
		Expect(sh(`cat new; ls -A`)).To(Equal(fmt.Sprint(<-made, "f\nnew\n")))
	})

	It("keeps a line from a program that had opened it before an Edit and writes afterwards", func() {
		sh(`echo old >f`)
		late, err := workspace.Processes.Start(process.Command{Args: process.Shell(
			`exec 3>>f; touch opened; until grep -q new f; do sleep 0.01; done; sleep 0.05; echo late >&3`)})
		Expect(err).NotTo(HaveOccurred())
		Eventually(sh).WithArguments(`ls`).Should(ContainSubstring("opened"))
		Expect(mine.turn("Edit", edit("old", "new"))).To(succeeds)
		Expect(late.Wait(context.Background())).To(BeZero())
		Expect(sh(`cat f`)).To(Equal("new\nlate\n"))
	})

	It("gets all the Edits that tasks make at once, and all that a program appends", func() {
		sh(`seq -f '<%g>' 0 79 >f`)
		appender, err := workspace.Processes.Start(process.Command{
			Args: process.Shell(`for i in $(seq 100); do echo appended >>f; sleep 0.002; done`)})
		Expect(err).NotTo(HaveOccurred())
		together(func(task int, c *conversation) {
			for i := range 10 {
				Expect(c.turn("Edit", edit(fmt.Sprintf("<%d>", 10*task+i), "edited"))).To(succeeds)
			}
		})
		Expect(appender.Wait(context.Background())).To(BeZero())
		Expect(sh(`cat f`)).To(Equal(strings.Repeat("edited\n", 80) + strings.Repeat("appended\n", 100)))
	})
})
