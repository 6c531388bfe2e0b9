package recovery

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/providererror"
)

// backOff waits and calls again, until the tries are used up.
func (d decision) backOff() Step {
	d.state.Tries++
	triedEnough := d.state.Tries >= min(mediaTries, int(d.policy.Tries))
	if d.NewMedia && d.Status == http.StatusInternalServerError && triedEnough {
		return d.dropMedia()
	}
	if d.state.Tries >= int(d.policy.Tries) {
		return d.fallBack()
	}
	doubled := float64(d.policy.Backoff) * float64(int64(1)<<min(d.state.Tries-1, 40))
	wait := min(doubled, float64(max(maxBackoff, d.policy.Backoff)))
	wait = max(wait, float64(min(d.RetryAfter, maxRetryAfter))) * (1 + d.Jitter/4)
	// Azure counts the cap towards its limit, so a raised one may never get through.
	base := int(d.policy.OutputTokens)
	if d.Status == http.StatusTooManyRequests && d.state.Tries >= 3 && d.Cap > base {
		d.state.Room = max(base, d.Cap/2)
	}
	step := d.step(Again, protocol.ReasonModelBackoff, fmt.Sprintf("failed try %d of %d and is called again in %s",
		d.state.Tries, d.policy.Tries, time.Duration(wait).Round(time.Millisecond)))
	step.Wait = time.Duration(wait)
	return step
}

// fallBack turns to the next model, if there is one.
func (d decision) fallBack() Step {
	next := d.state.Fallbacks + 1
	if next >= len(d.policy.Models) {
		step := d.step(Fail, protocol.ReasonModelUnavailable, fmt.Sprintf("failed %d tries", d.state.Tries))
		step.Transient = true
		return step
	}
	step := d.step(Again, protocol.ReasonModelFallback, fmt.Sprintf("failed %d tries, so %q takes over",
		d.state.Tries, d.policy.Models[next].Name))
	step.State = State{Fallbacks: next, Escalated: d.state.Escalated, Continuations: d.state.Continuations}
	return step
}

// escalate repeats a turn that was cut off with a higher cap, once in an attempt.
func (d decision) escalate() Step {
	// A higher cap cannot help a reply that ran into the window. Knowing the window has the next call compact first.
	if d.Window > 0 {
		d.state.Window = least(d.state.Window, d.Window)
		return d.goOn()
	}
	raised := d.state
	raised.Escalated, raised.Accepted = true, d.Cap
	tokens := d.policy.Cap(raised, d.Estimate)
	if !d.state.Escalated && tokens > d.Cap {
		d.state = raised
		return d.step(Again, protocol.ReasonOutputEscalated,
			fmt.Sprintf("was cut off at %d tokens, so the turn runs again with a cap of %d", d.Cap, tokens))
	}
	return d.goOn()
}

// goOn keeps a reply that was cut off, and asks for the rest.
func (d decision) goOn() Step {
	if d.state.Continuations >= int(d.policy.Continuations) {
		what := fmt.Sprintf("was still cut off at %d tokens after %d continuations; "+
			"ask for less output, or raise the agent's recovery.continuations", d.Cap, d.state.Continuations)
		return d.step(Fail, protocol.ReasonOutputTruncated, what)
	}
	d.state.Continuations++
	d.state.Pending = Pending{}
	what := fmt.Sprintf("was cut off at %d tokens and is asked to continue (%d of %d)",
		d.Cap, d.state.Continuations, d.policy.Continuations)
	return d.step(Continue, protocol.ReasonOutputContinued, what)
}

// remind asks again after an empty reply.
func (d decision) remind() Step {
	// Silence after "Continue." does not make the text before it whole.
	if d.state.Continuations > 0 {
		return d.goOn()
	}
	d.state.Reminders++
	if d.state.Reminders > maxReminders {
		what := fmt.Sprintf("gave %d empty replies in a row", d.state.Reminders)
		return d.step(Fail, protocol.ReasonEmptyOutput, what)
	}
	return d.step(Remind, protocol.ReasonOutputRejected, "gave an empty reply and is asked again")
}

// compact makes the next call one for a summary.
func (d decision) compact() Step {
	d.state.Window = least(d.state.Window, d.Window)
	if !d.Compactable || d.state.Compactions >= maxCompactions {
		const what = "cannot take the conversation, and compacting frees no more; " +
			"shorten the task, the instructions or the tool list"
		return d.step(Fail, protocol.ReasonContextOverflow, what)
	}
	d.state.Compacting, d.state.Overflowed = true, true
	return d.step(Again, protocol.ReasonContextFull, "cannot take the conversation, so it is compacted")
}

// makeRoom lowers the cap so that it fits in the window beside the input, or else compacts.
func (d decision) makeRoom() Step {
	room := d.Cap / 2
	left := d.Window - d.Input
	switch {
	case d.Input > 0 && d.Window > 0 && left < d.Cap:
		room = left
	case d.Window > 0 && d.Compactable:
		room = min(room, d.Window-d.Estimate)
	}
	if d.Cap > d.state.Accepted {
		room = max(room, d.state.Accepted)
	}
	enough := providererror.LeastCap
	if d.Compactable {
		enough = max(least(leastRoom, d.Window/8, d.state.Accepted), providererror.LeastCap)
	}
	if room < enough || d.state.Lowerings >= maxLowerings {
		return d.compact()
	}
	d.state.Room, d.state.Window = room, least(d.state.Window, d.Window)
	return d.lowered(room)
}

// lowerCeiling learns the highest cap that the model takes.
func (d decision) lowerCeiling() Step {
	ceiling := d.Limit
	if ceiling == 0 || ceiling >= d.Cap {
		ceiling = d.Cap / 2
	}
	if ceiling < providererror.LeastCap || d.state.Lowerings >= maxLowerings {
		return invalid(d)
	}
	d.state.Ceiling = ceiling
	return d.lowered(ceiling)
}

func (d decision) lowered(tokens int) Step {
	d.state.Lowerings++
	what := fmt.Sprintf("refused a cap of %d tokens, so it is lowered to %d", d.Cap, tokens)
	return d.step(Again, protocol.ReasonOutputCapLowered, what)
}

// strip leaves out reasoning that the provider does not take back.
func (d decision) strip() Step {
	if d.state.Stripped {
		return invalid(d)
	}
	d.state.Stripped = true
	return d.step(Strip, protocol.ReasonRequestAdapted, "refused its earlier reasoning, which is left out from here on")
}

// adapt learns a quirk of the server.
func (d decision) adapt() Step {
	if d.state.Quirks&d.Quirk != 0 {
		return invalid(d)
	}
	d.state.Quirks |= d.Quirk
	return d.step(Again, protocol.ReasonRequestAdapted, "wants requests in another form, which is used from here on")
}

// limitMedia learns how many images and pages the server takes.
func (d decision) limitMedia() Step {
	most := d.Limit
	if most == 0 || most >= d.Media {
		most = d.Media / 2
	}
	if most == 0 {
		return invalid(d)
	}
	d.state.MostMedia = most
	what := fmt.Sprintf("gets at most %d images or pages from here on", most)
	return d.step(Again, protocol.ReasonRequestAdapted, what)
}

func (d decision) dropMedia() Step {
	return d.step(DropMedia, protocol.ReasonMediaDropped, "refused images or PDFs, which are no longer sent")
}

// shrink halves a request for a summary that was itself too long.
func (d decision) shrink() Step {
	d.state.Window = least(d.state.Window, d.Window)
	if d.state.Shrinks >= maxShrinks {
		return d.trim()
	}
	d.state.Shrinks++
	return d.step(Again, protocol.ReasonContextFull, "cannot take the request for a summary, so that is halved")
}

// trim gives up on a summary.
func (d decision) trim() Step {
	d.Words = cmp.Or(d.Words, "its reply was empty")
	return d.step(Trim, protocol.ReasonContextCompacted, "gave no summary")
}
