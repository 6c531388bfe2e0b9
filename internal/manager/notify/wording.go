package notify

import (
	"fmt"
	"slices"
	"strings"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plan"
)

// failures has the words for each reason that a message may give for a failure.
var failures = map[string]string{
	v1alpha1.ReasonEndedByTransition: "a transition has ended it",
	v1alpha1.ReasonFinallyFailed:     "its work has completed, and a finally task has not",
	v1alpha1.ReasonInvalidSpec:       "its spec is invalid",
	v1alpha1.ReasonLoopLimitExceeded: "a transition has reached its limit",
	v1alpha1.ReasonRestored:          "it was restored from a backup, and runs nothing until it is retried",
	v1alpha1.ReasonTaskCancelled:     "one of its tasks was cancelled",
	v1alpha1.ReasonTaskFailed:        "a task did not complete",
	v1alpha1.ReasonTimeout:           "it has run out of time",
	v1alpha1.ReasonUnhandledOutcome:  "a task ended with an outcome that no transition handles",
	v1alpha1.ReasonWorkspaceFailed:   "its workspace could not be prepared",
	v1alpha1.ReasonWorkspaceLost:     "its workspace's volume is gone",
}

// noun returns what the news is about: "workflow" or "task".
func (n news) noun() string {
	if n.about.Kind == v1alpha1.KindTask {
		return "task"
	}
	return "workflow"
}

// eventType returns the name by which programs tell the news apart, such as "workflow.failed".
func (n news) eventType() string {
	switch n.reason {
	case v1alpha1.ReasonWaitingForAnswer:
		return n.noun() + ".question"
	case v1alpha1.ReasonBudgetExceeded:
		return n.noun() + ".budget_exceeded"
	}
	return n.noun() + "." + strings.ToLower(string(n.phase))
}

// sentence says what has happened.
func (n news) sentence() string {
	subject := fmt.Sprintf("The %s %s in the namespace %s", n.noun(), n.about.Name, n.about.Namespace)
	namesTask := n.task != "" && n.task != n.about.Name
	switch {
	case n.model != "":
		return fmt.Sprintf("%s waits, since the AgentModel %s has spent its budget for the period (BudgetExceeded).",
			subject, n.model)
	case n.reason == v1alpha1.ReasonBudgetExceeded:
		return subject + " has spent its budget (BudgetExceeded). Raise spec.budget to go on."
	case n.question != nil && namesTask:
		return fmt.Sprintf("%s is WaitingInput: its task %s has a question.", subject, n.task)
	case n.question != nil:
		return subject + " is WaitingInput: it has a question."
	case n.reason == v1alpha1.ReasonItemsFailed:
		return subject + " is Completed, though some of its items have failed (ItemsFailed)."
	case n.phase != v1alpha1.Failed:
		return fmt.Sprintf("%s is %s.", subject, n.phase)
	case namesTask:
		return fmt.Sprintf("%s has Failed (%s): its task %s did not complete.", subject, n.reason, n.task)
	case n.task != "":
		return subject + " has Failed."
	}
	return fmt.Sprintf("%s has Failed (%s): %s.", subject, n.reason, failures[n.reason])
}

// commands returns what a person would run next: first to look, and then to act.
func (n news) commands() []string {
	belay := func(verb, name string) string {
		return fmt.Sprintf("kubectl belay %s %s -n %s", verb, name, n.about.Namespace)
	}
	status := belay("status", n.about.Name)
	edit := fmt.Sprintf("kubectl edit %s %s -n %s", strings.ToLower(n.about.Kind), n.about.Name, n.about.Namespace)
	switch {
	case n.question != nil:
		// With its number, an answer that is pasted late cannot be taken for the answer to a later question.
		answer := func(verb string) string { return fmt.Sprintf("%s --question %d", belay(verb, n.task), n.question.ID) }
		if slices.Equal(n.question.Outcomes, []string{plan.Approved, plan.Rejected}) {
			return []string{status, answer("approve"), answer("reject")}
		}
		return []string{status, answer("answer") + " ANSWER"}
	case n.reason == v1alpha1.ReasonItemsFailed:
		return []string{belay("output", n.about.Name), belay("retry", n.about.Name)}
	case n.phase == v1alpha1.Completed:
		return []string{belay("output", n.about.Name)}
	case n.model != "":
		return []string{status, fmt.Sprintf("kubectl edit agentmodel %s -n %s", n.model, n.about.Namespace)}
	case n.reason == v1alpha1.ReasonBudgetExceeded, n.reason == v1alpha1.ReasonInvalidSpec:
		return []string{status, edit}
	case n.phase == v1alpha1.Failed:
		return []string{status, belay("retry", n.about.Name)}
	}
	return []string{status}
}
