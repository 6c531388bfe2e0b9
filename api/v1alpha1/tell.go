package v1alpha1

import (
	"slices"
	"strconv"
	"strings"
)

// AnnotationTell, followed by a number, holds a Tell as JSON on a workflow or a lone task. Belay takes each number
// once and in rising order, so senders need not wait for the manager or for each other.
const AnnotationTell = "belay.dev/tell."

// MaxTell bounds the text of a Tell, in bytes.
const MaxTell = 16 << 10

// Tell is something that a person says to a task's agent.
type Tell struct {
	// Task is the task's name in the workflow, which is its label belay.dev/task. A lone task needs none.
	Task string `json:"task,omitempty"`
	Text string `json:"text"`
}

// TellStatus acknowledges a belay.dev/tell annotation.
type TellStatus struct {
	// number is that of the annotation.
	Number int32 `json:"number"`
	// task is the one that was told.
	// +optional
	Task string `json:"task,omitempty"`
	// by is who has sent it. It is empty if that is not known.
	// +optional
	By string `json:"by,omitempty"`
	// refusal says why it was not passed on. It is empty if it was.
	// +optional
	Refusal string `json:"refusal,omitempty"`
}

// TellKeys returns the annotations of the Tell with a number, and of its signature.
func TellKeys(number int32) (key, signatureKey string) {
	suffix := strconv.Itoa(int(number))
	return AnnotationTell + suffix, AnnotationToldBy + suffix
}

// TellNumbers returns the numbers of the Tells among some annotations, in order.
func TellNumbers(annotations map[string]string) (numbers []int32) {
	for key := range annotations {
		suffix, isTell := strings.CutPrefix(key, AnnotationTell)
		number, err := strconv.ParseInt(suffix, 10, 32)
		if isTell && err == nil && number > 0 && strconv.FormatInt(number, 10) == suffix {
			numbers = append(numbers, int32(number))
		}
	}
	slices.Sort(numbers)
	return numbers
}

// People is the part of a workflow's or a lone task's status that tells what people have done.
type People struct {
	// startedBy is who has started the work. It is empty if that is not known.
	// +optional
	StartedBy string `json:"startedBy,omitempty"`
	// tells acknowledges the last 32 belay.dev/tell annotations, in order.
	// +listType=atomic
	// +optional
	Tells []TellStatus `json:"tells,omitempty"`
}

// LastTell returns the number of the last Tell that has been acknowledged, or 0.
func (p People) LastTell() int32 {
	if len(p.Tells) == 0 {
		return 0
	}
	return p.Tells[len(p.Tells)-1].Number
}
