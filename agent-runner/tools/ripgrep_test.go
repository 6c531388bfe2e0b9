package tools_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"belay.dev/belay/agent-runner/tools"
)

// ripgrep runs the program that `hack/tools ripgrep` installs, on hidden files too, as Grep searches those.
func ripgrep(dir string, arguments ...string) (string, error) {
	program, err := filepath.Abs("../../bin/rg")
	if err != nil {
		return "", err
	}
	command := exec.Command(program, append([]string{"--no-config", "--hidden", "--glob=!.git"}, arguments...)...)
	command.Env, command.Dir = []string{}, dir
	out, err := command.Output()
	if command.ProcessState != nil && command.ProcessState.ExitCode() == 1 {
		return "", nil
	}
	return string(out), err
}

// rowsOf leaves out the notes of a result, and the lines with which ripgrep parts its groups.
func rowsOf(text string) (rows []string) {
	for row := range strings.SplitSeq(text, "\n") {
		if strings.HasPrefix(row, "/") {
			rows = append(rows, strings.TrimSuffix(row, "\r"))
		}
	}
	return rows
}

var (
	folderNames = rapid.SampledFrom([]string{"src", "build", ".venv", "a b", "x[1]"})
	fileNames   = rapid.SampledFrom([]string{"main.go", "app.py", "run.sh", "out.log", "keep.log", ".env", "README.md"})
	ignoreLines = rapid.SampledFrom([]string{"*.log", "!keep.log", "build/", "!build/", "/src", ".venv", "!*.go", "*.py",
		"src/*.go", "**/build/*.sh", "build/**", "build/*", "*", "!*/", "# main.go", "a b/", `x\[1]`, "?un.s[a-h]", "/*.md",
		"src/**/app.py", "!src", "main.go  "})
	textLines = rapid.SampledFrom([]string{"func main() {", "TODO: Task", "todo", "", "x = 42", "Atenção", "return err", "\u212aelvin"})
	patterns  = rapid.SampledFrom([]string{"main", "TODO|err", `\d+`, "^$", "(?i)todo", `func \w+\(`, "ÇÃO", "kelvin", "ta(sk|p)?", "r$"})
)

// drawTree fills a folder with a repository, and returns the folders that it has.
func drawTree(t *rapid.T, root string) []string {
	dirs := []string{root}
	for range rapid.IntRange(0, 8).Draw(t, "folders") {
		dirs = append(dirs, filepath.Join(rapid.SampledFrom(dirs).Draw(t, "parent"), folderNames.Draw(t, "folder")))
	}
	put := func(dir, name, content string) {
		path := filepath.Join(dir, name)
		Expect(os.MkdirAll(filepath.Dir(path), fs.ModePerm)).To(Succeed())
		Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	}
	put(root, ".git/HEAD", "main")
	for _, dir := range dirs {
		for _, name := range rapid.SliceOfN(fileNames, 1, 5).Draw(t, "files") {
			text := strings.Join(rapid.SliceOfN(textLines, 1, 5).Draw(t, "lines"), "\n") + "\n"
			stored := rapid.SampledFrom([]func(string) string{asIs, asIs, withBOM, inUTF16LE, inUTF16BE, asBinary})
			put(dir, name, stored.Draw(t, "encoding")(text))
		}
		kinds := rapid.SampledFrom([]string{".gitignore", ".gitignore", ".ignore", ".rgignore", ".git/info/exclude"})
		for _, name := range rapid.SliceOfN(kinds, 0, 2).Draw(t, "ignore files") {
			put(dir, name, strings.Join(rapid.SliceOfN(ignoreLines, 1, 4).Draw(t, "rules"), "\n")+"\n")
		}
	}
	return dirs
}

func asBinary(text string) string { return "\x00" + text }

var _ = Describe("On random trees with ignore files", func() {
	It("Glob and Grep find what ripgrep does", func() {
		base := GinkgoT().TempDir()
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			g := NewWithT(t)
			root := filepath.Join(base, "tree")
			g.Expect(os.RemoveAll(root)).To(Succeed())
			dirs := drawTree(t, root)
			start := rapid.SampledFrom([]string{root, dirs[len(dirs)-1]}).Draw(t, "start")
			same := func(tool string, in args, flags ...string) {
				in["path"] = start
				input, _ := json.Marshal(in)
				got := tools.Workspace{Dir: root}.Tools([]string{tool})[0].Run(context.Background(), input)
				g.Expect(got.IsError).To(BeFalse(), got.Text)
				want, err := ripgrep(start, append(flags, "--sort=path", "--no-messages", ".")...)
				g.Expect(err).NotTo(HaveOccurred(), "hack/tools ripgrep installs the program")
				want = strings.ReplaceAll("\n"+want, "\n./", "\n"+start+"/")
				g.Expect(rowsOf(got.Text)).To(Equal(rowsOf(want)), "%s %v", tool, in)
			}
			same("Glob", args{"pattern": "**"}, "--files")

			pattern := patterns.Draw(t, "pattern")
			in, flags := args{"pattern": pattern}, []string{"--regexp", pattern}
			switch rapid.IntRange(0, 6).Draw(t, "option") {
			case 0:
				in["-i"], flags = true, append(flags, "-i", "-n")
			case 1:
				in["output_mode"], flags = "count", append(flags, "--count")
			case 2:
				in["output_mode"], flags = "files_with_matches", append(flags, "-l")
			case 3:
				in["-C"], flags = 1, append(flags, "-C1", "-n")
			case 4:
				in["type"], flags = "sh", append(flags, "--type-add=mine:*.sh", "--type=mine", "-n")
			case 5:
				in["glob"], flags = "!build", append(flags, "--glob=!build", "-n")
			default:
				in["include_ignored"], in["-n"], flags = true, false, append(flags, "--no-ignore")
			}
			same("Grep", in, flags...)
		})
	})
})

// BenchmarkGrep searches 100,000 files of 4 KB, and reports Grep's time as a multiple of ripgrep's.
func BenchmarkGrep(b *testing.B) {
	const files, perFolder = 100_000, 20
	g := NewWithT(b)
	root := b.TempDir()
	put := func(name, content string) {
		g.Expect(os.MkdirAll(filepath.Join(root, filepath.Dir(name)), fs.ModePerm)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(root, name), []byte(content), 0o600)).To(Succeed())
	}
	put(".git/HEAD", "main")
	put(".gitignore", "*.log\n*.o\n*.pyc\n*.swp\n*~\n.DS_Store\n.env\n.idea/\n.venv/\n/bin/\n/dist/\nbuild/\ncoverage.*\n!keep.log\n")
	source, err := os.ReadFile("searcher.go")
	g.Expect(err).NotTo(HaveOccurred())
	for i := range files {
		content, folder := string(source[i%1000:][:4000]), i/perFolder
		if i%1000 == 0 {
			content += "\nfunc findNeedle42() {}\n"
		}
		put(fmt.Sprintf("p%d/q%d/r%d/f%d.go", folder/400, folder/20%20, folder%20, i), content)
	}
	grep := tools.Workspace{Dir: root}.Tools([]string{"Grep"})[0]

	for _, search := range [][2]string{{"literal", "findNeedle"}, {"expression", `func \w+Needle\d+\(`}, {"any case", "(?i)findneedle"}} {
		b.Run(search[0], func(b *testing.B) {
			input, _ := json.Marshal(args{"pattern": search[1]})
			var ours, theirs time.Duration
			for b.Loop() {
				began := time.Now()
				got := grep.Run(context.Background(), input)
				ours += time.Since(began)
				began = time.Now()
				want, err := ripgrep(root, "-n", search[1], root)
				theirs += time.Since(began)
				g.Expect(err).NotTo(HaveOccurred())
				g.Expect(rowsOf(got.Text)).To(And(HaveLen(files/1000), ConsistOf(rowsOf(want))))
			}
			b.ReportMetric(float64(ours.Nanoseconds())/float64(b.N), "ns/op")
			b.ReportMetric(float64(theirs.Nanoseconds())/float64(b.N), "ripgrep-ns/op")
			b.ReportMetric(float64(ours)/float64(theirs), "x-ripgrep")
		})
	}
}
