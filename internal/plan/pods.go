package plan

import "time"

const (
	// podStart is about the least time in which a new Pod can take a task.
	podStart = time.Second
	// waveWindow is how long after a blocker's start all the Pods of its dependents are asked for.
	// Past that only one is: their start matters little beside a long task, and they would hold quota.
	waveWindow = 10 * time.Second
)

// demand is the work that one pool has.
type demand struct {
	// slots is how many rounds a Pod runs at once.
	slots int
	// now counts the rounds that have a runner or a slot, and wave those whose blockers have all just started.
	now, wave int
	// backlog counts those and the rounds that wait for a slot.
	backlog int
	// next is true if a round waits only for running ones.
	next bool
	// probe is true if a round waits for Pods that cannot start.
	probe bool

	// spent is the time that the pool's ended rounds took, and oldest the age of its oldest unfinished one.
	ended         int
	spent, oldest time.Duration
	running       bool
}

// demands holds a demand for each pool's key.
type demands map[string]*demand

func (p *pass) demandOf(all demands, round *Round) *demand {
	key := p.pool(round).Key
	if all[key] == nil {
		all[key] = &demand{slots: round.Def.Agent.Slots}
	}
	return all[key]
}

// sizePools says how many Pods each pool needs. With aheadOfNeed, the Pods of the rounds whose turn is next
// start while their blockers run.
func (p *pass) sizePools(all demands, aheadOfNeed bool) {
	for round := range p.currentRounds() {
		if round.Kind.TakesLease() {
			p.addDemand(p.demandOf(all, round), round, aheadOfNeed)
		}
	}
	for key, d := range all {
		rounds := min(max(d.now, d.wave), p.parallelism())
		pods := (rounds + d.slots - 1) / d.slots
		switch {
		case d.probe:
			p.decision.Pods[key] = pods + 1
		case pods > 0 || d.next:
			p.decision.Pods[key] = p.worthStarting(d, max(1, pods))
		}
	}
}

func (p *pass) addDemand(d *demand, round *Round, aheadOfNeed bool) {
	switch {
	case round.hasStarted() && round.hasEnded():
		d.ended++
		d.spent += max(0, round.End.Time.Sub(round.Attempt.Started))
	case round.wait.kind == forTurn:
		d.backlog++
	case round.hasRunner() || round.isReady():
		d.backlog++
		d.running = d.running || round.hasRunner()
		if round.hasStarted() {
			d.oldest = max(d.oldest, p.now.Sub(round.Attempt.Started))
		}
	case aheadOfNeed && round.wait.kind == forBlockers:
		since, next := p.upNext(round)
		d.next = d.next || next
		if next && p.now.Sub(since) < waveWindow {
			d.wave++
			d.backlog++
		}
	}
}

// upNext reports whether only running rounds keep a round from a runner, and when the first of those started.
func (p *pass) upNext(round *Round) (since time.Time, next bool) {
	if len(round.open) == 0 || p.obstacle(round).kind != forNothing {
		return since, false
	}
	for _, blocker := range round.open {
		if !blocker.hasRunner() {
			return since, false
		}
		if since.IsZero() || blocker.Attempt.Started.Before(since) {
			since = blocker.Attempt.Started
		}
	}
	return since, true
}

// worthStarting leaves out the Pods that would find the work done. A round is taken to last as long as the
// pool's ended ones did, or as its oldest has so far, so a wrong guess is put right within podStart.
func (p *pass) worthStarting(d *demand, pods int) int {
	if d.ended == 0 && !d.running {
		return pods
	}
	pace := max(d.oldest, d.spent/time.Duration(max(d.ended, 1)))
	worth := 1 + int(float64(d.backlog)*pace.Seconds()/podStart.Seconds())/d.slots
	if worth < pods && d.running {
		p.wakeAt(p.now.Add(podStart / 10))
	}
	return min(pods, worth)
}
