package statelog

import "time"

// format2Commits works out where the commits of format 2 begin, from how they were written:
//
//   - A commit has the spec first, then the rounds that have ended, then the other rounds, and the scope last.
//     Rounds come in the order of their birth.
//   - All the times that one pass sets are equal, and its records are stored after that time.
//
// A record that breaks neither rule counts as part of the commit before, though it may be the first of another.
// Such a record sets no time, so it starts and ends nothing.
type format2Commits struct {
	number int64
	// last is the place of the record before, and lastStored is when that was stored.
	last       format2Place
	lastStored time.Time
	// passTime is the time of the commit under way, if a record has shown it, and seen has those of all.
	passTime time.Time
	seen     map[int64]bool
	// births counts the rounds from 1.
	births map[Key]int
}

// format2Place is where a record stands in its commit.
type format2Place struct{ part, birth int }

// The parts of a commit, in their order.
const (
	partSpec = iota
	partEndedRounds
	partOtherRounds
	partScope
)

func (p format2Place) follows(other format2Place) bool {
	return p.part > other.part || p.part == other.part && p.birth > other.birth
}

// next returns the commit of the log's next record.
func (c *format2Commits) next(old format2Record, stored time.Time) int64 {
	if c.number == 0 {
		c.seen, c.births = map[int64]bool{}, map[Key]int{}
	}
	place := c.placeOf(old)
	passTime := c.newTime(old)
	// A second time within a commit shows another pass, whichever way the clock has moved.
	otherPass := !passTime.IsZero() && (!c.passTime.IsZero() || passTime.After(c.lastStored))
	begins := c.number == 0 || !place.follows(c.last) || otherPass
	if begins {
		c.number++
	}
	if begins || !passTime.IsZero() {
		c.passTime = passTime
	}
	c.last, c.lastStored = place, stored
	return c.number
}

func (c *format2Commits) placeOf(old format2Record) format2Place {
	switch {
	case old.Spec != nil:
		return format2Place{part: partSpec}
	case old.Task == nil:
		return format2Place{part: partScope}
	}
	key := old.Task.Key
	if c.births[key] == 0 {
		c.births[key] = len(c.births) + 1
	}
	if old.Task.Ended.IsZero() {
		return format2Place{partOtherRounds, c.births[key]}
	}
	return format2Place{partEndedRounds, c.births[key]}
}

// newTime returns a time in a round's record that no earlier record had, or zero.
func (c *format2Commits) newTime(old format2Record) (found time.Time) {
	if old.Task == nil {
		return found
	}
	for _, at := range old.Task.times() {
		if !at.IsZero() && !c.seen[at.UnixNano()] {
			c.seen[at.UnixNano()] = true
			found = at
		}
	}
	return found
}
