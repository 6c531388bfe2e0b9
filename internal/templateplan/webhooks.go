package templateplan

import (
	"fmt"
	"maps"
	"slices"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/webhookrules"
)

func checkWebhooks(spec *v1alpha1.AgentWorkflowTemplateSpec) (faults []string) {
	if len(spec.Webhooks) > 0 && spec.Workflow.Budget == (v1alpha1.Budget{}) {
		faults = append(faults, "a webhook lets others start runs, so the workflow needs a budget; "+
			"set workflow.budget.tokens or workflow.budget.cost")
	}
	for _, webhook := range spec.Webhooks {
		for _, fault := range checkWebhook(spec, webhook) {
			faults = append(faults, fmt.Sprintf("webhook %q: %s", webhook.Name, fault))
		}
	}
	return faults
}

func checkWebhook(spec *v1alpha1.AgentWorkflowTemplateSpec, webhook v1alpha1.Webhook) (faults []string) {
	if _, err := webhookrules.Compile(webhook); err != nil {
		faults = append(faults, err.Error())
	}
	for _, name := range slices.Sorted(maps.Keys(webhook.InputsFrom)) {
		if !hasParameter(spec, name) {
			faults = append(faults, fmt.Sprintf("inputsFrom names %.63q, which is not a parameter of the template", name))
		}
	}
	for _, parameter := range spec.Parameters {
		if parameter.Default == nil && webhook.InputsFrom[parameter.Name] == "" {
			faults = append(faults, fmt.Sprintf("parameter %q has no default, and is not in inputsFrom", parameter.Name))
		}
	}
	return faults
}
