package templateplan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/speccheck"
)

// Check finds the faults of a template that the CRD's schema cannot.
func Check(template *v1alpha1.AgentWorkflowTemplate) error {
	faults := slices.Concat(
		checkParameters(&template.Spec),
		checkSchedules(template),
		checkWebhooks(&template.Spec),
		checkWorkflow(&template.Spec),
	)
	if len(faults) == 0 {
		return nil
	}
	return errors.New(strings.Join(faults, "; "))
}

func checkParameters(spec *v1alpha1.AgentWorkflowTemplateSpec) (faults []string) {
	for _, parameter := range spec.Parameters {
		if _, isFixed := spec.Workflow.Inputs[parameter.Name]; isFixed {
			faults = append(faults, fmt.Sprintf("%q is both a parameter and one of workflow.inputs; "+
				"make that value the parameter's default", parameter.Name))
		}
	}
	by := spec.Concurrency.By
	if by != "" && !hasParameter(spec, by) {
		faults = append(faults, fmt.Sprintf("concurrency.by names %q, which is not a parameter of the template", by))
	}
	return faults
}

func checkSchedules(template *v1alpha1.AgentWorkflowTemplate) (faults []string) {
	for i, schedule := range template.Spec.Schedules {
		_, err := parseSchedule(schedule)
		if err == nil {
			_, err = Inputs(template, scheduleInputs(schedule))
		}
		if err != nil {
			faults = append(faults, fmt.Sprintf("schedules[%d]: %v", i, err))
		}
	}
	return faults
}

func checkWorkflow(spec *v1alpha1.AgentWorkflowTemplateSpec) (faults []string) {
	if spec.Workflow.Cancel {
		faults = append(faults, "workflow.cancel would cancel every run; to start none, set suspend")
	}
	if spec.Workflow.Workspace.Files != "" {
		faults = append(faults, `workflow.workspace.files would make every run wait; use "run --template NAME --file PATH"`)
	}
	if _, err := speccheck.Workflow(example(spec)); err != nil {
		faults = append(faults, "workflow: "+err.Error())
	}
	return faults
}

// example returns the spec of a run, with a stand-in for the value of each required parameter.
func example(spec *v1alpha1.AgentWorkflowTemplateSpec) v1alpha1.AgentWorkflowSpec {
	run := *spec.Workflow.DeepCopy()
	if run.Inputs == nil {
		run.Inputs = map[string]v1alpha1.Text{}
	}
	for _, parameter := range spec.Parameters {
		switch git := run.Workspace.Git; {
		case parameter.Default != nil:
			run.Inputs[parameter.Name] = *parameter.Default
		case git != nil && git.RevisionInput == parameter.Name:
			run.Inputs[parameter.Name] = "main"
		default:
			run.Inputs[parameter.Name] = "" // Package speccheck lets this pass for the list of a forEach.
		}
	}
	return run
}
