package loop

import (
	"context"
	"slices"
	"strings"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/internal/protocol"
)

// What a person says to a running agent comes with the assignment, or with the reply to a flush. The entry that
// passes it on also notes its number, so it is heard once however often the attempt resumes.
//
// It is passed on only where no model call can be under way. An earlier runner may have sent the next call already,
// and that reply is replayed whatever the request says now.

const (
	toldPrompt = "The person in charge of this task has sent you this. Heed it from here on, " +
		"and where it differs from the task, follow it:\n"
	remarkPrompt = "A person has said this since you began, and it holds from here on:\n"
	// toldAfterResultPrompt is for a model that would otherwise answer the person, and not the tasks that follow.
	toldAfterResultPrompt = "\nThe task is open again. When you are done, give its whole result, which replaces the last."
	stillHoldsPrompt      = "\n\nA person has said this during the work, and it still holds:\n"
	// saidRoom bounds what a summary repeats of it.
	saidRoom = 32 << 10
)

// listen keeps what has come for the conversation, without what it has already.
func (j *journal) listen(told []protocol.Told) {
	for _, one := range told {
		if len(j.told) == 0 || one.Number > j.told[len(j.told)-1].Number {
			j.told = append(j.told, one)
		}
	}
}

func (j *journal) hasUnheard() bool {
	return len(j.told) > 0 && j.told[len(j.told)-1].Number > j.state.Heard
}

// hasResult reports whether the model has said all that it means to.
func (s *state) hasResult() bool {
	return s.Fail == nil && (s.Finish != nil || s.answered() && !s.Cut)
}

// flushBeforeCall writes the entries that the next model call rests on. If it had any to write, nobody can have
// sent that call, and so it may still take in what people have said. A recovery goes on undisturbed.
func (a *agent) flushBeforeCall(ctx context.Context) error {
	for len(a.pending) > 0 {
		if err := a.flush(ctx); err != nil {
			return err
		}
		if a.state.EntryTurn == a.state.Turn && !a.state.Cut {
			a.passOnTold()
		}
	}
	return nil
}

// passOnTold gives the model what it has not heard. That takes back a result which it has given.
func (a *agent) passOnTold() {
	ending := ""
	if a.state.hasResult() {
		ending = toldAfterResultPrompt
	}
	for _, told := range a.told {
		if told.Number <= a.state.Heard {
			continue
		}
		for len(a.state.Open) > 0 {
			a.refuse(a.state.Open[0], "This call came after Finish, and did not run.")
		}
		prompt := toldPrompt
		if told.Subject != "" || told.Event != "" {
			prompt = remarkPrompt
		}
		said := frameResult(tagRemark, told.Result)
		a.say(prompt+said+ending, note{Heard: told.Number, Said: said})
	}
}

// applyHeard also lets the agent have its turns anew, since a person has asked for more.
func (s *state) applyHeard(n note) {
	if n.Heard == 0 {
		return
	}
	s.Heard, s.Finish, s.Waiting, s.FirstTurn = n.Heard, nil, false, s.Turn
	if n.Said != "" {
		s.Said = append(s.Said, n.Said)
	}
}

// saidBefore returns, for the end of a summary, what people have said that the kept messages lack. No summary is
// trusted with their words.
func (a *agent) saidBefore(kept []provider.Message) string {
	lost := slices.DeleteFunc(slices.Clone(a.state.Said), func(said string) bool {
		return slices.ContainsFunc(kept, func(m provider.Message) bool {
			return m.Role == provider.User && strings.Contains(m.Text, said)
		})
	})
	if len(lost) == 0 {
		return ""
	}
	return stillHoldsPrompt + shorten(strings.Join(lost, "\n"), min(saidRoom, a.notesRoom()))
}
