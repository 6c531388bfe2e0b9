package files

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/scripted"
)

const (
	workflow = "agents: [{name: a, tools: [Bash], maxTurns: 200}]\ntasks: [{name: edit, description: Edit.}]"
	// edit changes one file, which every tree has.
	edit = "echo one more line >> edited"
)

// manyFiles makes a tree like a project's: twenty files to a folder, of text that differs and has 2 KiB on average.
func manyFiles(dir string, count int) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range count {
		folder := filepath.Join(dir, fmt.Sprint("module", i/2000), fmt.Sprint("package", i/20))
		Expect(os.MkdirAll(folder, 0o755)).To(Succeed())
		var text []byte
		for range 1 + random.IntN(100) {
			text = fmt.Appendf(text, "\tvalue%d := compute(input, %d)\n", random.IntN(1000), random.Uint32())
		}
		Expect(os.WriteFile(filepath.Join(folder, fmt.Sprint("file", i, ".go")), text, 0o644)).To(Succeed())
	}
}

// oneFile makes a file that cannot be compressed.
func oneFile(dir string, size int) {
	file := must(os.Create(filepath.Join(dir, "edited")))
	must(io.CopyN(file, rand.NewChaCha8([32]byte{}), int64(size)))
	Expect(file.Close()).To(Succeed())
}

// turnTimes returns how long each checkpoint took, and how long after each tool's result the next model call began.
func turnTimes(ctx context.Context, s *harness.Space) (saves, delays []time.Duration) {
	var records []protocol.Record
	for query := (journal.Query{Scope: string(s.Workflow("wf").UID)}); ; {
		page := must(local.Journal.History(ctx, query))
		if len(page) == 0 {
			break
		}
		records, query.After = append(records, page...), page[len(page)-1].ID
	}
	calls := s.Model.Calls()
	var began time.Time
	for _, record := range records {
		switch protocol.EntryKind(record.Kind) {
		case protocol.EntryUser:
			began = record.Time
		case protocol.EntryToolResult:
			began = record.Time
			delays = append(delays, calls[len(delays)+1].Start.Sub(began))
		case protocol.EntryCheckpoint:
			saves = append(saves, record.Time.Sub(began))
		}
	}
	return saves, delays
}

// editing runs a task of some turns, each of which changes one file.
func editing(dir, spec string, turns int) (s *harness.Space, next func(command, dir string) *exec.Cmd, peak int) {
	last := scripted.NewGate()
	s = local.Space(func(r *scripted.Request) scripted.Reply {
		switch {
		case r.Turn() < turns:
			return scripted.Use("Bash", scripted.Args{"command": edit})
		case r.Turn() == turns:
			return scripted.Use("Bash", scripted.Args{"command": "true"})
		}
		return scripted.Say("Done.").Behind(last)
	})
	next = takePods(s)
	s.ApplyWorkflow(spec)
	runner := next("serve", dir)
	start(runner)
	Eventually(last.Reached).Should(Equal(1))
	peak = memory(runner.Process.Pid, "VmHWM")
	last.Open()
	s.AwaitWorkflow("wf", v1alpha1.Completed)
	return s, next, peak
}

// resticTimes has what restic's backups took, and a function that times a restore.
type resticTimes struct {
	first, turn time.Duration
	restore     func(target string) time.Duration
}

func withRestic(dir string) (times resticTimes) {
	home := GinkgoT().TempDir()
	restic := func(args ...string) time.Duration {
		cmd := exec.Command(harness.Root("bin/restic"), append([]string{"--quiet"}, args...)...)
		cmd.Dir, cmd.Env = dir, []string{"HOME=" + home, "RESTIC_REPOSITORY=" + home + "/repository", "RESTIC_PASSWORD=bench"}
		return timed(cmd)
	}
	restic("init")
	syscall.Sync()
	times.first = restic("backup", ".")
	var turns []time.Duration
	for range 5 {
		change := exec.Command("sh", "-c", edit)
		change.Dir = dir
		timed(change)
		turns = append(turns, restic("backup", "."))
	}
	times.turn = median(turns)
	times.restore = func(target string) time.Duration { return restic("restore", "latest", "--target", target) }
	return times
}

// restoreTimes are medians. Belay's restore ends with the files on the disk, and restic's needs a sync for that.
type restoreTimes struct {
	belay, restic, sync time.Duration
	peak                int
}

// compareRestores has the two take turns, each time into an empty folder, since a single run is at the kernel's mercy.
func compareRestores(original string, restorer *exec.Cmd, target string, restic resticTimes) restoreTimes {
	var ours, theirs, syncs []time.Duration
	var peak int
	empty := func() {
		Expect(os.RemoveAll(target)).To(Succeed())
		Expect(os.Mkdir(target, 0o755)).To(Succeed())
		syscall.Sync()
	}
	for range *restores {
		empty()
		theirs = append(theirs, restic.restore(target))
		syncs = append(syncs, timed(exec.Command("sync", "--file-system", target)))

		empty()
		var status bytes.Buffer
		again := exec.Command(restorer.Path, restorer.Args[1:]...)
		again.Env, again.Stdout = restorer.Env, &status
		ours = append(ours, timed(again))
		peak = max(peak, memoryIn(status.Bytes(), "VmHWM"))
	}
	timed(exec.Command("diff", "--recursive", "--brief", original, target))
	return restoreTimes{belay: median(ours), restic: median(theirs), sync: median(syncs), peak: peak}
}

var _ = DescribeTable("checkpoints", func(ctx context.Context, unit string, fill func(string, int), size, turns int) {
	size /= *shrink
	name, dir := fmt.Sprint(size, " ", unit), GinkgoT().TempDir()
	fill(dir, size)
	restic := withRestic(dir)

	s, next, peak := editing(dir, workflow, turns)
	saves, delays := turnTimes(ctx, s)
	Expect(saves).To(HaveLen(turns + 2))
	stored := must(local.Journal.StoreUse(ctx, s.Name))

	Expect(s.Ask("wf", v1alpha1.ActionRewind, "edit", turns+1)).To(BeEmpty())
	restored := GinkgoT().TempDir()
	restore := compareRestores(dir, next("restore", restored), restored, restic)
	Expect(s.Client.Delete(ctx, s.Workflow("wf"))).To(Succeed())

	without, _, _ := editing(dir, "workspace: {checkpoints: false}\n"+workflow, turns)
	_, delaysWithout := turnTimes(ctx, without)

	report(name+": first checkpoint", "%s\trestic %s", ms(saves[0]), ms(restic.first))
	report(name+": a turn that changes one file", "%s\trestic %s", ms(median(saves[1:turns+1])), ms(restic.turn))
	report(name+": restore, synced to disk", "%s\trestic %s, and %s to sync", ms(restore.belay), ms(restore.restic), ms(restore.sync))
	report(name+": tool result → next model call", "%s\t%s without checkpoints", ms(median(delays)), ms(median(delaysWithout)))
	report(name+": the runner's memory", "%d MiB\t%d MiB to restore", peak, restore.peak)
	if unit == "bytes in one file" {
		report(fmt.Sprint(name, ": ", turns, " appends"), "add %.1f%% of its size", 100*float64(stored-int64(size))/float64(size))
	}
},
	Entry(nil, "files", manyFiles, 20_000, 9),
	Entry(nil, "files", manyFiles, 200_000, 9),
	Entry(nil, "bytes in one file", oneFile, 500_000_000, 100),
	func(_ string, _ func(string, int), size, _ int) string { return fmt.Sprint("of size ", size) },
)

var _ = It("the manager's memory with 20 uploads at once", func(ctx context.Context) {
	size, dir := 500_000_000 / *shrink, GinkgoT().TempDir()
	oneFile(dir, size)
	var spaces []*harness.Space
	var runners []*exec.Cmd
	for range 20 {
		s := local.Space(scripted.Always(scripted.Say("Done.")))
		next := takePods(s)
		s.ApplyWorkflow(workflow)
		spaces, runners = append(spaces, s), append(runners, next("serve", dir))
	}
	debug.FreeOSMemory()
	// This starts the kernel's count of the most memory afresh.
	Expect(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0o600)).To(Succeed())
	before := memory(os.Getpid(), "VmRSS")
	for _, runner := range runners {
		start(runner)
	}
	for _, s := range spaces {
		s.AwaitWorkflow("wf", v1alpha1.Completed)
		Expect(local.Journal.StoreUse(ctx, s.Name)).To(BeNumerically(">", size))
	}
	report(fmt.Sprint("20 uploads of ", size, " bytes at once"), "add %d MiB to the manager", memory(os.Getpid(), "VmHWM")-before)
})
