package v1alpha1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Work says what a task is to do. A workflow's tasks and AgentTasks share it.
// +kubebuilder:validation:XValidation:rule="!(has(self.human) && self.human) || !(has(self.outputSchema) || has(self.retries))",message="a human task takes no outputSchema or retries"
type Work struct {
	// description is the task's prompt, or the question put to a person. It is never a template.
	// Only a push, or a task of a command agent, may leave it out.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=262144
	// +optional
	Description string `json:"description,omitempty"`
	// subject is a short title.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Subject string `json:"subject,omitempty"`
	// activeForm is shown instead of the subject while the task runs, such as "Running the tests".
	// +kubebuilder:validation:MaxLength=256
	// +optional
	ActiveForm string `json:"activeForm,omitempty"`
	// outcomes are the results that the agent or person picks from. The first lets dependents start.
	// Defaults to approved and rejected for a human task, else to none.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^\S(.*\S)?$`
	// +listType=set
	// +optional
	Outcomes []string `json:"outcomes,omitempty"`
	// outcomeDescriptions tell the model what its outcomes mean, by their names.
	// +kubebuilder:validation:MaxProperties=32
	// +optional
	OutcomeDescriptions map[string]OutcomeDescription `json:"outcomeDescriptions,omitempty"`
	// outputSchema is a JSON Schema that the output must meet.
	// +kubebuilder:validation:Type=object
	// +optional
	OutputSchema *apiextensionsv1.JSON `json:"outputSchema,omitempty"`
	// timeout bounds each attempt, not counting time spent waiting for a person, suspended or queued
	// for the rate limit. Defaults to 1h. On a human task it bounds the wait, and defaults to none.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
	// retries is how often a failed or timed-out task starts again. Defaults to 0.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	// +optional
	Retries int32 `json:"retries,omitempty"`
	// retryBackoff is the wait before the first retry, which then doubles up to 10m. Defaults to 2s.
	// +optional
	RetryBackoff Duration `json:"retryBackoff,omitempty"`
	// human makes this a task for a person, who sets spec.answer on its AgentTask.
	// +optional
	Human bool `json:"human,omitempty"`
	// push makes this a task that delivers the workspace's files to its Git repository. Only a workflow has such tasks.
	// +optional
	Push *Push `json:"push,omitempty"`
	// approvers are the only people who may answer the task, or the questions of its agent and of the tasks
	// that it creates. Defaults to anyone who may patch its AgentTask.
	// +optional
	Approvers *Approvers `json:"approvers,omitempty"`
}

// OutcomeDescription says when to pick an outcome.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=1024
type OutcomeDescription string

// AgentTaskSpec is one task. On a task that Belay made, only answer, suspend and cancel are for users to set.
// +kubebuilder:validation:XValidation:rule="has(self.push) || has(self.agent) != (has(self.human) && self.human)",message="set either agent or human: true"
// +kubebuilder:validation:XValidation:rule="has(self.description) || has(self.push) || has(self.agent) && has(self.agent.command)",fieldPath=".description",reason=FieldValueRequired,message="only a command needs none"
type AgentTaskSpec struct {
	Work `json:",inline"`
	// agent does the task.
	// +optional
	Agent *Agent `json:"agent,omitempty"`
	// blockedBy are AgentTasks in this namespace that must complete first. One that does not exist
	// yet is waited for.
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=set
	// +optional
	BlockedBy []string `json:"blockedBy,omitempty"`
	// answer replies to status.question.
	// +optional
	Answer *Answer `json:"answer,omitempty"`

	Controls `json:",inline"`
}

// Answer is a person's reply.
type Answer struct {
	// question is the status.question.id that this answers. Without it, an answer counts only if it
	// is set or changed while the question is open.
	// +optional
	Question int32 `json:"question,omitempty"`
	// outcome is one of status.question.outcomes, where it has any.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	Outcome string `json:"outcome,omitempty"`
	// text is the reply, or a comment on the outcome.
	// +kubebuilder:validation:MaxLength=65536
	// +optional
	Text string `json:"text,omitempty"`
}

// Question is what a task waits to hear from a person.
type Question struct {
	// id counts the questions of this AgentTask from 1.
	ID int32 `json:"id"`
	// text is the question, up to 16 KiB of it.
	Text string `json:"text"`
	// outcomes are the answers to choose from. With none, the answer is text.
	// +listType=atomic
	// +optional
	Outcomes []string `json:"outcomes,omitempty"`
	// approvers are the task's and its agent's. Whoever answers must be admitted by each.
	// +listType=atomic
	// +optional
	Approvers []Approvers `json:"approvers,omitempty"`
}

// AgentTaskStatus is a task's state.
type AgentTaskStatus struct {
	Progress `json:",inline"`
	People   `json:",inline"`
	// round counts how often the task has been started anew by a transition, an edit or a rewind.
	// +optional
	Round int32 `json:"round,omitempty"`
	// attempt counts the tries. A resume after a lost runner is the same attempt.
	// +optional
	Attempt int32 `json:"attempt,omitempty"`
	// runID identifies the attempt to the provider and in the journal.
	// +optional
	RunID string `json:"runID,omitempty"`
	// owner is the runner Pod that has the task, or the task whose agent claimed it.
	// +optional
	Owner string `json:"owner,omitempty"`
	// subject is spec.activeForm while the task runs, else spec.subject.
	// +optional
	Subject string `json:"subject,omitempty"`
	// blockedBy names the blockers that are still open, the first few in full.
	// +optional
	BlockedBy string `json:"blockedBy,omitempty"`
	// outcome is the one that the agent or person picked.
	// +optional
	Outcome string `json:"outcome,omitempty"`
	// output is the first 2 KiB of the output. "kubectl belay output" prints all of it.
	// +optional
	Output string `json:"output,omitempty"`
	// superseded is true once a later round, an edit or a rewind has replaced this task.
	// +optional
	Superseded bool `json:"superseded,omitempty"`
	// question is what the task waits to hear from a person.
	// +optional
	Question *Question `json:"question,omitempty"`
	// answeredBy is who has given the last answer. It is empty if that is not known.
	// +optional
	AnsweredBy string `json:"answeredBy,omitempty"`
	// usage is what the task's model calls have used, over all attempts.
	// +optional
	Usage Usage `json:"usage,omitzero"`
	// request acknowledges the belay.dev/request annotation of a lone task.
	// +optional
	Request *RequestStatus `json:"request,omitempty"`
	// workspace names the PersistentVolumeClaim with a lone task's files.
	// +optional
	Workspace string `json:"workspace,omitempty"`
}

// AgentTask is one round of one task: made by a workflow, made by an agent, or applied by itself.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=atask;at,categories=belay
// +kubebuilder:selectablefield:JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Superseded",type=boolean,JSONPath=`.status.superseded`
// +kubebuilder:printcolumn:name="Blocked By",type=string,JSONPath=`.status.blockedBy`
// +kubebuilder:printcolumn:name="Outcome",type=string,JSONPath=`.status.outcome`
// +kubebuilder:printcolumn:name="Attempt",type=integer,JSONPath=`.status.attempt`
// +kubebuilder:printcolumn:name="Tokens",type=integer,JSONPath=`.status.usage.totalTokens`
// +kubebuilder:printcolumn:name="Cost",type=string,JSONPath=`.status.usage.cost`,priority=1
// +kubebuilder:printcolumn:name="Queued",type=string,JSONPath=`.status.usage.queued`,priority=1
// +kubebuilder:printcolumn:name="Owner",type=string,JSONPath=`.status.owner`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Subject",type=string,JSONPath=`.status.subject`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
type AgentTask struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is what the task is to do.
	// +kubebuilder:validation:XValidation:rule="self.?workspace.?isolated.orValue(false) == oldSelf.?workspace.?isolated.orValue(false)",message="workspace.isolated cannot be changed; apply the spec under a new name"
	Spec AgentTaskSpec `json:"spec"`
	// status is the task's state.
	// +default={"observedGeneration":-1,"phase":"Pending"}
	// +optional
	Status AgentTaskStatus `json:"status,omitzero"`
}

// AgentTaskList is a list of AgentTasks.
// +kubebuilder:object:root=true
type AgentTaskList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AgentTask `json:"items"`
}
