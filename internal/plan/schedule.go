package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/internal/protocol"
)

// Runner is a runner Pod.
type Runner struct {
	Name string
	UID  types.UID
	Pool string
	// Connected is true once it has called the gateway. HungUp is true while it has broken off its
	// poll and not come back: it has probably died, and Kubernetes has yet to notice.
	Connected, HungUp bool
	// Loss is one word for why the Pod is of no more use, and Cause says more.
	Loss, Cause string
}

// Pool is the Pods that can run an agent's tasks.
type Pool struct {
	// Key is the same for agents that can share Pods.
	Key string
	// Model says why the agent's model cannot be called.
	Model string
	// Reason and Message say why a Pod is not starting.
	Reason, Message string
}

const (
	// startLimit bounds the wait for a runner, a model or the workspace.
	startLimit  = time.Hour
	reasonModel = "ModelUnavailable"
)

// The reasons of a task that only waits its turn.
const (
	ReasonSlot   = "WaitingForSlot"
	ReasonRunner = "WaitingForRunner"
)

func (p *pass) parallelism() int { return int(cmp.Or(p.Spec.Parallelism, 10)) }

// schedule hands ready tasks to runners, resumed ones first, and says how many Pods are needed.
func (p *pass) schedule() {
	var queue []*Task
	load := map[types.UID]int{}
	all := demands{}
	pools := map[types.UID]string{}
	for _, r := range p.w.Runners {
		pools[r.UID] = r.Pool
	}
	free, starved := p.parallelism(), false
	for _, t := range p.live() {
		if t.leased() && t.Lease.Approvals != approvals(t) {
			p.park(t) // so that a runner hears of the change
			t.derived = false
			p.deriveOne(t)
		}
		switch {
		case t.leased():
			load[t.Lease.PodUID]++
			free--
			// A Pod of an earlier image or of earlier settings keeps its tasks, and needs no successor.
			if pools[t.Lease.PodUID] == p.pool(t).Key {
				p.demandOf(all, t).now++
			}
		case t.ready && (!t.Def.Human || p.w.Obstacle != ""):
			queue = append(queue, t)
		default:
			t.Stuck = time.Time{}
		}
	}
	slices.SortStableFunc(queue, func(a, b *Task) int { return cmp.Compare(min(b.Leases, 1), min(a.Leases, 1)) })

	for _, t := range queue {
		if reason, message := p.obstacle(t); reason != "" {
			p.stall(t, reason, message)
			continue
		}
		if free <= 0 {
			t.Stuck = time.Time{}
			continue
		}
		pool := p.pool(t)
		free--
		p.demandOf(all, t).now++
		i := slices.IndexFunc(p.w.Runners, func(r Runner) bool {
			return r.Pool == pool.Key && r.Connected && !r.HungUp && r.Loss == "" && load[r.UID] < t.Def.Agent.Slots
		})
		if i < 0 || t.UID == "" {
			p.stall(t, cmp.Or(pool.Reason, ReasonRunner), cmp.Or(pool.Message, "waiting for a runner Pod"))
			starved = true
			continue
		}
		load[p.w.Runners[i].UID]++
		p.grant(t, p.w.Runners[i])
	}
	p.sizePools(all, !starved)
}

func (p *pass) pool(t *Task) Pool { return p.w.Pools[t.Def.Agent.Name] }

func approvals(t *Task) string { return strings.Join(t.Def.Agent.RequireApproval, ",") }

// obstacle returns what a Pod for the task would have to wait for.
func (p *pass) obstacle(t *Task) (reason, message string) {
	switch {
	case t.UID == "" && p.w.Obstacle != "":
		return "CreateFailed", p.w.Obstacle
	case p.pool(t).Model != "":
		return reasonModel, p.pool(t).Model
	case t.Def.Agent.UsesFiles && p.Root.Workspace.Preparing:
		return "PreparingWorkspace", cmp.Or(p.w.Workspace.Problem, "waiting for the workspace's files")
	}
	return "", ""
}

func (p *pass) stall(t *Task, reason, message string) {
	t.Reason, t.Message = reason, OneLine(message, 900)
	if t.Stuck.IsZero() {
		t.Stuck = p.now
	}
	p.due(t.Stuck.Add(startLimit))
}

// failStuck ends the tasks that have waited too long to start, keeping the cause.
func (p *pass) failStuck() (changed bool) {
	for _, t := range p.live() {
		if t.ready && !t.Stuck.IsZero() && p.due(t.Stuck.Add(startLimit)) {
			p.fail(t, protocol.Fail{Reason: "StartTimeout", Final: true,
				Message: fmt.Sprintf("it could not start within %s: %s", startLimit, explain(t.Saved.Standing))})
			changed = true
		}
	}
	return changed
}

func (p *pass) grant(t *Task, r Runner) {
	if t.fresh() || !t.RetryAt.IsZero() {
		p.begin(t)
	}
	t.Leases++
	t.Lease = Lease{ID: fmt.Sprintf("%s.%d", t.RunID, t.Leases), Pod: r.Name, PodUID: r.UID, Approvals: approvals(t)}
	t.Standing, t.Stuck, t.ready = p.running(t), time.Time{}, false
	t.Clock.run(true, p.now)
	p.overdue(t)
	if t.Loss != "" {
		p.note(t, true, "Resumed", "%s; going on from the journal on %s", t.Loss, r.Name)
		t.Loss = ""
	}
}
