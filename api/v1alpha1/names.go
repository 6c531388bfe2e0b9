package v1alpha1

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A client says who does something in an annotation beside the act, its signature. That has the user's name, the
// occasion, and any of the user's groups, each on a line. The admission policy NamesPolicy refuses a request that
// writes another's name or group. The occasion ties the name to one act on one object, so a signature that is left
// over from an earlier act, or that a copy has brought along, names nobody.

// NamesPolicy is the name of the ValidatingAdmissionPolicy that checks signatures.
const NamesPolicy = "belay-names"

// The annotations that hold signatures. All have the same prefix, by which the policy finds them.
const (
	AnnotationStartedBy   = "by.belay.dev/start"
	AnnotationAnsweredBy  = "by.belay.dev/answer"
	AnnotationCancelledBy = "by.belay.dev/cancel"
	AnnotationRequestedBy = "by.belay.dev/request"
	// AnnotationToldBy is followed by the number of a Tell.
	AnnotationToldBy = "by.belay.dev/tell."
)

// startWindow is how soon after its signature an object must be created. The policy has the same figure.
const startWindow = time.Minute

// Person is a Kubernetes user. One without a Name is unnamed.
// +kubebuilder:object:generate=false
type Person struct {
	Name   string
	Groups []string
}

// Act identifies one thing that a person does to one object.
type Act string

func actOf(object types.UID, parts ...string) Act {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", object, parts))
	return Act(hex.EncodeToString(sum[:16]))
}

// ActOfAnswer is an answer on an AgentTask, to a question that the given run has put.
func ActOfAnswer(task types.UID, run string, answer Answer) Act {
	return actOf(task, "answer", run, fmt.Sprint(answer.Question), answer.Outcome, answer.Text)
}

// ActOfCancel is the setting of spec.cancel that gives an object the generation.
func ActOfCancel(object types.UID, generation int64) Act {
	return actOf(object, "cancel", fmt.Sprint(generation))
}

// ActOfAnnotation is the setting of an annotation, such as a Request or a Tell.
func ActOfAnnotation(object types.UID, key, value string) Act { return actOf(object, key, value) }

// Sign returns a signature for an act. No two are the same, so an act whose signature was void can be signed again.
func (p Person) Sign(act Act) string { return p.signature(string(act) + "-" + rand.Text()[:8]) }

// SignStart returns a signature for an object that is about to be created, and so has no UID yet. The time must be
// the API server's.
func (p Person) SignStart(now time.Time) string { return p.signature(now.UTC().Format(time.RFC3339)) }

func (p Person) signature(occasion string) string {
	return strings.Join(append([]string{p.Name, occasion}, p.Groups...), "\n")
}

func readSignature(signature string) (person Person, occasion string) {
	lines := strings.Split(signature, "\n")
	if len(lines) < 2 {
		return Person{}, ""
	}
	return Person{Name: lines[0], Groups: lines[2:]}, lines[1]
}

// Signer returns who has made a signature, if it is for the act.
func Signer(signature string, act Act) Person {
	person, occasion := readSignature(signature)
	if !strings.HasPrefix(occasion, string(act)) {
		return Person{}
	}
	return person
}

// Starter returns the name that an object was created with, or "".
func Starter(object metav1.Object) string {
	person, occasion := readSignature(object.GetAnnotations()[AnnotationStartedBy])
	signed, err := time.Parse(time.RFC3339, occasion)
	if err != nil || object.GetCreationTimestamp().Sub(signed).Abs() >= startWindow {
		return ""
	}
	return person.Name
}

// Canceller returns the name of who has just set an object's spec.cancel, or "".
func Canceller(object metav1.Object) string {
	act := ActOfCancel(object.GetUID(), object.GetGeneration())
	return Signer(object.GetAnnotations()[AnnotationCancelledBy], act).Name
}

// Annotator returns the name of who has set the annotation key, going by the signature in signatureKey, or "".
func Annotator(object metav1.Object, key, signatureKey string) string {
	annotations := object.GetAnnotations()
	return Signer(annotations[signatureKey], ActOfAnnotation(object.GetUID(), key, annotations[key])).Name
}
