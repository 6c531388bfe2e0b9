package templateplan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/speccheck"
)

const (
	// maxInputBytes bounds a run's inputs together, so that it fits into etcd.
	maxInputBytes = 512 << 10
	// runRetention is the default for a run's volume, which would otherwise stay for as long as the run is kept.
	runRetention v1alpha1.Duration = "1s"
	// sortableTime is a layout whose texts sort as their times do.
	sortableTime = "2006-01-02T15:04:05.000000000Z"
)

// Start is what a trigger asks of a template.
type Start struct {
	// Name is that of the run, and Source says what asks for it.
	Name, Source string
	// Time is the run's place in the queue, among those that are created in the same second.
	Time   time.Time
	Inputs map[string]string
	// Untrusted names the inputs that a stranger may have written.
	Untrusted []string
}

// Inputs returns all the inputs of a run that is given some: the workflow's own, and a value for each parameter.
func Inputs(template *v1alpha1.AgentWorkflowTemplate, given map[string]string) (map[string]v1alpha1.Text, error) {
	spec := &template.Spec
	size := 0
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !hasParameter(spec, name) {
			return nil, fmt.Errorf("%.63q is not a parameter of the template, which has %s", name, parameterNames(spec))
		}
		if !utf8.ValidString(given[name]) {
			return nil, fmt.Errorf("input %q is not UTF-8 text", name)
		}
		size += storedSize(given[name])
	}
	if size > maxInputBytes {
		return nil, fmt.Errorf("the inputs have %d KiB as JSON, and may have %d", size>>10, maxInputBytes>>10)
	}

	inputs := map[string]v1alpha1.Text{}
	maps.Copy(inputs, spec.Workflow.Inputs)
	for _, parameter := range spec.Parameters {
		value, isGiven := given[parameter.Name]
		switch {
		case isGiven:
			inputs[parameter.Name] = v1alpha1.Text(value)
		case parameter.Default != nil:
			inputs[parameter.Name] = *parameter.Default
		default:
			return nil, fmt.Errorf("parameter %q has no default, and was given no value", parameter.Name)
		}
	}
	return inputs, speccheck.RevisionInput(spec.Workflow.Workspace.Git, inputs)
}

// storedSize returns the room that a text takes in etcd, where a character such as "<" is spelled with six bytes.
func storedSize(text string) int {
	quoted, _ := json.Marshal(text) // A string cannot fail to marshal.
	return len(quoted) - len(`""`)
}

func hasParameter(spec *v1alpha1.AgentWorkflowTemplateSpec, name string) bool {
	return slices.ContainsFunc(spec.Parameters, func(p v1alpha1.Parameter) bool { return p.Name == name })
}

func parameterNames(spec *v1alpha1.AgentWorkflowTemplateSpec) string {
	var names []string
	for _, parameter := range spec.Parameters {
		names = append(names, parameter.Name)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// NewRun returns a run to create, or what is wrong with the inputs. Unless the policy is Allow, the run is queued.
//
// It has no owner, so that deleting the template deletes no run. It has none of the labels and annotations
// by which a GitOps tool would take it for its own and prune it.
func NewRun(template *v1alpha1.AgentWorkflowTemplate, start Start) (*v1alpha1.AgentWorkflow, error) {
	inputs, err := Inputs(template, start.Inputs)
	if err != nil {
		return nil, err
	}
	labels := map[string]string{v1alpha1.LabelTemplate: template.Name}
	maps.Copy(labels, pods.OwnLabels(template.Labels))
	run := &v1alpha1.AgentWorkflow{
		Namespace: template.Namespace,
		Name:      start.Name,
		Labels:    labels,
		Annotations: map[string]string{
			v1alpha1.AnnotationRunOf:   runOf(template, start.Name),
			v1alpha1.AnnotationTrigger: start.Source,
			v1alpha1.AnnotationCreated: start.Time.UTC().Format(sortableTime),
		},
		Spec: *template.Spec.Workflow.DeepCopy(),
	}
	run.Spec.Inputs = inputs
	untrusted := slices.Concat(run.Spec.UntrustedInputs, start.Untrusted)
	slices.Sort(untrusted)
	run.Spec.UntrustedInputs = slices.Compact(untrusted)

	// Without checkpoints the volume has the only copy of the files.
	workspace := &run.Spec.Workspace
	hasCheckpoints := workspace.Checkpoints == nil || *workspace.Checkpoints
	if workspace.ClaimName == "" && hasCheckpoints && !workspace.Isolated {
		workspace.Retention = cmp.Or(workspace.Retention, runRetention)
	}
	if _, err := speccheck.Workflow(run.Spec); err != nil {
		return nil, err
	}
	enqueue(run, template.Spec.Concurrency)
	return run, nil
}

// runOf has the run's name in it, so that a copy of a run under another name is not the template's to delete.
func runOf(template *v1alpha1.AgentWorkflowTemplate, run string) string {
	return string(template.UID) + "/" + run
}

// IsRun reports whether a workflow is among the runs of the template that its label names, or of an earlier template
// of that name. A copy of a run under another name is not, and neither is a workflow that only has the label.
func IsRun(workflow metav1.Object) bool {
	_, name, _ := strings.Cut(workflow.GetAnnotations()[v1alpha1.AnnotationRunOf], "/")
	return name == workflow.GetName() && workflow.GetLabels()[v1alpha1.LabelTemplate] != ""
}

// Ended reports whether a run has ended, and nobody has asked for more of it since.
func Ended(run *v1alpha1.AgentWorkflow) bool {
	status := &run.Status
	isNew := func(number int32) bool { return number > status.LastTell() }
	return status.Phase.Ended() && status.ObservedGeneration == run.Generation &&
		!slices.ContainsFunc(v1alpha1.TellNumbers(run.Annotations), isNew) &&
		speccheck.NewRequest(run.Annotations, status.Request) == nil
}

// Newest returns the run that was created last, or nil.
func Newest(runs []*v1alpha1.AgentWorkflow) *v1alpha1.AgentWorkflow {
	if len(runs) == 0 {
		return nil
	}
	return slices.MaxFunc(runs, byAge)
}

// byAge puts older runs first. The API server's clock counts before that of a run's maker, which may be a person's.
func byAge(a, b *v1alpha1.AgentWorkflow) int {
	return cmp.Or(
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(a.Annotations[v1alpha1.AnnotationCreated], b.Annotations[v1alpha1.AnnotationCreated]),
		cmp.Compare(a.Name, b.Name),
	)
}
