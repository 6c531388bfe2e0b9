package plan

import (
	"slices"
	"time"
)

const (
	// podStart is about the least time in which a new Pod can take a task.
	podStart = time.Second
	// waveWindow is how long after a blocker's start all the Pods of its dependents are asked for.
	// Past that only one is: their start matters little beside a long task, and they would hold quota.
	waveWindow = 10 * time.Second
)

// demand is the work that one pool has.
type demand struct {
	// slots is how many tasks a Pod runs at once.
	slots int
	// now counts the tasks that have a slot, wave those whose blockers have all just started, and
	// backlog these and the queued ones.
	now, wave, backlog int
	// next is true if any task waits only for running ones.
	next bool
	// spent is the time that the pool's ended tasks took, and oldest the age of its oldest unfinished one.
	ended         int
	spent, oldest time.Duration
	running       bool
}

// demands holds a demand for each pool's key.
type demands map[string]*demand

func (p *pass) demandOf(all demands, t *Task) *demand {
	key := p.pool(t).Key
	if all[key] == nil {
		all[key] = &demand{slots: t.Def.Agent.Slots}
	}
	return all[key]
}

// sizePools says how many Pods each pool needs. With warm, those whose turn is next start while their blockers run.
func (p *pass) sizePools(all demands, warm bool) {
	for _, t := range p.current {
		if t.Def == nil || t.Def.Human {
			continue
		}
		switch d := p.demandOf(all, t); {
		case t.started() && t.ended():
			d.ended++
			d.spent += t.Ended.Sub(t.Started)
		case t.leased() || t.ready:
			d.backlog++
			if d.running = d.running || t.leased(); t.started() {
				d.oldest = max(d.oldest, p.now.Sub(t.Started))
			}
		case warm && t.Standing == blocked:
			since, next := p.upNext(t)
			if d.next = d.next || next; next && p.now.Sub(since) < waveWindow {
				d.wave++
				d.backlog++
			}
		}
	}
	for key, d := range all {
		if tasks := max(d.now, min(d.wave, p.parallelism())); tasks > 0 || d.next {
			p.Pods[key] = p.worthStarting(d, max(1, (tasks+d.slots-1)/d.slots))
		}
	}
}

// upNext reports whether only running tasks keep t from a runner, and when the first of those started.
func (p *pass) upNext(t *Task) (since time.Time, next bool) {
	open := slices.DeleteFunc(p.Blockers(t), func(b *Task) bool { return b.Phase.Ended() })
	if reason, _ := p.obstacle(t); reason != "" || len(open) == 0 || slices.ContainsFunc(open, func(b *Task) bool { return !b.leased() }) {
		return since, false
	}
	return slices.MinFunc(open, func(a, b *Task) int { return a.Started.Compare(b.Started) }).Started, true
}

// worthStarting leaves out the Pods that would find the work done. A task is taken to last as long as
// the pool's ended ones did, or as its oldest has so far, so a wrong guess is put right within podStart.
func (p *pass) worthStarting(d *demand, pods int) int {
	if d.ended == 0 && !d.running {
		return pods
	}
	pace := max(d.oldest, d.spent/time.Duration(max(d.ended, 1)))
	worth := 1 + int(float64(d.backlog)*pace.Seconds()/podStart.Seconds())/d.slots
	if worth < pods && d.running {
		p.due(p.now.Add(podStart / 10))
	}
	return min(pods, worth)
}
