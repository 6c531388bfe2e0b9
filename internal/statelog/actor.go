package statelog

import "cmp"

// Actor is the person behind a Transition. One without a Name is unnamed: nobody has signed the act, or the
// signature could not be checked.
type Actor struct {
	Name string `json:"name,omitempty"`
}

// String names the actor within a sentence.
func (a Actor) String() string { return cmp.Or(a.Name, "an unnamed user") }
