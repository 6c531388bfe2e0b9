package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/harness"
	"belay.dev/belay/test/postgres"
	"belay.dev/belay/test/scripted"
)

const (
	// atOnce workflows run all through a storm, each of workflowTasks tasks.
	atOnce        = 3
	notes         = 17
	workflowTasks = notes + 8
)

// storm is a stream of workflows and the faults that befall them.
type storm struct {
	*harness.Space
	ctx    context.Context
	random *rand.Rand
	// database is nil on SQLite.
	database *postgres.Server

	// failing is set while the provider fails, and trap while a fault waits for a runner to catch.
	failing atomic.Bool
	trap    atomic.Pointer[trap]
	// frozen is the runner that other faults leave alone.
	frozen  string
	dealt   map[string]int
	faults  int
	outages []harness.Span
}

// trap holds back a reply that has a runner start a command.
type trap struct {
	gate *scripted.Gate
	run  chan string
}

func weather(ctx context.Context, database *postgres.Server) {
	s := &storm{ctx: ctx, database: database, dealt: map[string]int{}, random: rand.New(rand.NewPCG(uint64(setting("CHAOS_SEED", 1)), 0))}
	s.Space = cluster.Space(s.model)
	// The budget has room, and has every call make its reservation through the faults.
	s.SetModel("default", s.Model, scripted.Anthropic, "budget: {tokens: 1000000000}")
	undone := s.WatchResults()
	start := time.Now()

	var calm atomic.Bool
	var feeder sync.WaitGroup
	var workflows []v1alpha1.AgentWorkflow
	feeding, stop := context.WithCancel(ctx)
	defer feeder.Wait()
	defer stop()
	feeder.Go(func() {
		defer GinkgoRecover()
		defer stop()
		workflows = s.feed(feeding, func(tasks int) bool { return calm.Load() && tasks >= setting("CHAOS_TASKS", 0) })
	})
	s.rage(setting("CHAOS_FAULTS", 0))
	calm.Store(true)
	Eventually(feeding.Done(), 10*time.Minute).Should(BeClosed())
	feeder.Wait()

	Expect(append(s.audit(workflows), undone()...)).To(BeEmpty())
	var resumes []string
	for _, e := range s.Events() {
		if e.Reason == "Resumed" {
			resumes = append(resumes, e.Message)
		}
	}
	for fault, cause := range map[string]string{runnerFrozen.name: "LeaseExpired", runnerOutOfMemory.name: "OOMKilled"} {
		if s.dealt[fault] > 0 {
			Expect(resumes).To(ContainElement(ContainSubstring(cause)), "%s had no effect", fault)
		}
	}
	AddReportEntry("storm", fmt.Sprintf("%d faults %v, %d tasks, %d model calls of which %d repeated in outages, %d resumes, %s",
		s.faults, s.dealt, len(s.Phases()), s.Model.Count(), s.Model.Repeats(), len(resumes), time.Since(start).Round(time.Second)))
}

// model is slow enough for faults to meet calls and commands in flight.
func (s *storm) model(r *scripted.Request) scripted.Reply {
	reply := harness.WorkloadModel(r)
	reply.Delay = rand.N(300 * time.Millisecond)
	if s.failing.Load() {
		busy := &scripted.Error{Status: 529, Message: "Overloaded"}
		failures := []scripted.Reply{{Error: busy}, scripted.Fail(429, "Rate limited"), {Text: "Half", After: 1, StreamError: busy},
			{Text: "Half", After: 2, Cut: true}, {Text: "Half", After: 2, Reset: true}}
		return failures[rand.N(len(failures))]
	}
	if calls := reply.ToolCalls; len(calls) == 1 && strings.Contains(calls[0].Input, "$HOSTNAME") {
		calls[0].Input = strings.Replace(calls[0].Input, "$HOSTNAME", "$HOSTNAME; sleep 0.7", 1)
		// The shipper's runner would give up its lease to wait for approval.
		if !r.Mentions("found none") {
			if trap := s.trap.Swap(nil); trap != nil {
				reply.Gate = trap.gate
				trap.run <- r.RunID
			}
		}
	}
	return reply
}

// feed starts workflows until there are enough, and returns them once they have ended or been stuck.
func (s *storm) feed(ctx context.Context, enough func(tasks int) bool) []v1alpha1.AgentWorkflow {
	const stuck = 4 * time.Minute
	var list v1alpha1.AgentWorkflowList
	_ = wait.PollUntilContextCancel(ctx, time.Second/2, true, func(ctx context.Context) (bool, error) {
		if s.Client.List(ctx, &list, client.InNamespace(s.Name)) != nil {
			return false, nil //nolint:nilerr // the API server may be down
		}
		open := 0
		for _, w := range list.Items {
			if !w.Status.Phase.Ended() && time.Since(w.CreationTimestamp.Time) < stuck {
				open++
				s.Approve(ctx, w.Name)
			}
		}
		if enough(len(list.Items) * workflowTasks) {
			return open == 0, nil
		}
		if open < atOnce {
			_ = s.TryApply(harness.Workload(fmt.Sprint("w", len(list.Items)), notes))
		}
		return false, nil
	})
	return list.Items
}

// rage deals shuffled decks of faults until there have been so many. With none asked for, it deals
// this database's share of one deck.
func (s *storm) rage(faults int) {
	for {
		deck := slices.Concat(lightFaults, heavyFaults)
		switch {
		case faults == 0 && s.database == nil:
			deck = []fault{runnerFrozen, managerKilled, partStopped("kube-apiserver")}
		case faults == 0:
			deck = []fault{runnerKilled, managerCutOff, databaseStopped, partStopped("etcd"), partStopped("kubelet")}
		case s.database != nil:
			deck = append(deck, databaseStopped, leaderFrozen)
		}
		for _, i := range s.random.Perm(len(deck)) {
			s.deal(deck[i])
		}
		if s.faults >= faults {
			return
		}
	}
}

func (s *storm) deal(f fault) {
	By(f.name)
	f.strike(s)
	s.dealt[f.name]++
	s.faults++
	s.last(200*time.Millisecond, time.Second)
}

// last lets a fault, or the lull after one, take its time.
func (s *storm) last(least, most time.Duration) {
	time.Sleep(least + time.Duration(s.random.Int64N(int64(most-least))))
}

// audit reads the model's log, the workspaces, the journal, the ledger and the Events.
func (s *storm) audit(workflows []v1alpha1.AgentWorkflow) (breaches []string) {
	evidence := map[string]harness.Evidence{}
	var ledger []protocol.UsageRow
	Eventually(func() (err error) { ledger, err = s.Ledger(); return err }).Should(Succeed())
	for _, w := range workflows {
		e := harness.Evidence{Effects: effects(s.Space, w.Status.Workspace), Ledger: ledger, Outages: s.outages}
		Eventually(func() (err error) { e.History, err = s.History(w.UID); return err }).Should(Succeed())
		evidence[w.Name] = e
	}
	_ = wait.PollUntilContextTimeout(s.ctx, time.Second, 10*time.Second, true, func(context.Context) (bool, error) {
		events := s.Events()
		breaches = nil
		for name, e := range evidence {
			e.Events = events
			breaches = append(breaches, s.Audit(name, e)...)
		}
		return len(breaches) == 0, nil
	})
	return breaches
}

// effects reads a workspace's file from its disk.
func effects(s *harness.Space, claim string) string {
	content, _ := os.ReadFile(filepath.Join(s.CopyVolume(claim), "workspace/effects"))
	return string(content)
}
