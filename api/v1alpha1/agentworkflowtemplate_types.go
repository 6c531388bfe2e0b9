package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// KindTemplate is the kind of an AgentWorkflowTemplate.
const KindTemplate = "AgentWorkflowTemplate"

// The label and the annotations of a template's run.
const (
	// LabelTemplate is the name of the template.
	LabelTemplate = "belay.dev/template"
	// AnnotationRunOf is the template's UID and the run's own name. A template deletes no workflow without it.
	AnnotationRunOf = "belay.dev/run-of"
	// AnnotationTrigger says what started the run.
	AnnotationTrigger = "belay.dev/trigger"
	// AnnotationCreated is a finer time than creationTimestamp, which orders the runs of one second.
	AnnotationCreated = "belay.dev/created"
	// AnnotationQueued holds the run back. The manager removes it when the run's turn has come.
	AnnotationQueued = "belay.dev/queued"
	// AnnotationDisplaced says why the concurrency policy has cancelled the run.
	AnnotationDisplaced = "belay.dev/displaced"
)

// ActionRun, in the belay.dev/request annotation of a template, starts a run with the default inputs.
const ActionRun Action = "Run"

// AgentWorkflowTemplateSpec is a workflow, and what starts runs of it.
type AgentWorkflowTemplateSpec struct {
	// parameters are the inputs that each run is given.
	// +kubebuilder:validation:MaxItems=64
	// +listType=map
	// +listMapKey=name
	// +optional
	Parameters []Parameter `json:"parameters,omitempty"`
	// schedules start runs at set times.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	Schedules []Schedule `json:"schedules,omitempty"`
	// webhooks start runs when another system posts to them.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=name
	// +optional
	Webhooks []Webhook `json:"webhooks,omitempty"`
	// concurrency says what happens when a run is due and an earlier one has not ended.
	// +optional
	Concurrency Concurrency `json:"concurrency,omitzero"`
	// keep is how many ended runs are kept. Older ones are deleted.
	// +optional
	Keep Keep `json:"keep,omitzero"`
	// suspend stops schedules and webhooks from starting runs. Runs that exist go on, and a person can start more.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
	// workflow is the spec of each run. Its workspace.retention defaults to 1s.
	Workflow AgentWorkflowSpec `json:"workflow"`
}

// Parameter is an input that differs from run to run.
type Parameter struct {
	// name of the input.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[A-Za-z_][-A-Za-z0-9_.]*$`
	Name string `json:"name"`
	// default is the value of a run that is given none. Without it the parameter is required.
	// +optional
	Default *Text `json:"default,omitempty"`
}

// Schedule starts a run at each tick.
type Schedule struct {
	// cron has five fields, such as "0 2 * * *", or is one of @hourly, @daily, @weekly, @monthly and @yearly.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Cron string `json:"cron"`
	// timeZone is a name such as Europe/Berlin. Defaults to UTC.
	// +kubebuilder:validation:MaxLength=64
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
	// inputs are the values of the parameters.
	// +kubebuilder:validation:MaxProperties=64
	// +optional
	Inputs map[string]Text `json:"inputs,omitempty"`
}

// ConcurrencyPolicy is what becomes of a run that is due while an earlier one has not ended.
// +kubebuilder:validation:Enum=Allow;Queue;Skip;Replace
type ConcurrencyPolicy string

// The policies.
const (
	PolicyAllow   ConcurrencyPolicy = "Allow"
	PolicyQueue   ConcurrencyPolicy = "Queue"
	PolicySkip    ConcurrencyPolicy = "Skip"
	PolicyReplace ConcurrencyPolicy = "Replace"
)

// Concurrency keeps a template's runs apart.
// +kubebuilder:validation:XValidation:rule="!has(self.maxQueued) || has(self.policy) && self.policy == 'Queue'",message="maxQueued goes with the policy Queue"
type Concurrency struct {
	// policy is Allow (run at once), Queue (wait for the earlier runs), Skip (start no run) or Replace (cancel the
	// earlier runs, and start when they have ended). Defaults to Allow.
	// +optional
	Policy ConcurrencyPolicy `json:"policy,omitempty"`
	// by names a parameter. The policy then applies only among runs with an equal value of it.
	// +kubebuilder:validation:MaxLength=63
	// +optional
	By string `json:"by,omitempty"`
	// maxQueued is the most runs of the template that wait. Defaults to 100.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	// +optional
	MaxQueued int32 `json:"maxQueued,omitempty"`
}

// Keep bounds a template's ended runs.
type Keep struct {
	// completed is how many Completed runs are kept. Defaults to 10.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=10000
	// +optional
	Completed *int32 `json:"completed,omitempty"`
	// failed is how many Failed and Cancelled runs are kept. Defaults to 20.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=10000
	// +optional
	Failed *int32 `json:"failed,omitempty"`
}

// AgentWorkflowTemplateStatus sums up a template's triggers and runs.
type AgentWorkflowTemplateStatus struct {
	Observed `json:",inline"`
	// lastRun is the newest run that exists.
	// +optional
	LastRun *RunStatus `json:"lastRun,omitempty"`
	// nextRunTime is the next tick of any schedule, unless the template is suspended.
	// +optional
	NextRunTime *metav1.Time `json:"nextRunTime,omitempty"`
	// active is the number of runs that have had their turn and have not ended.
	// +optional
	Active int32 `json:"active"`
	// queued is the number of runs that wait for their turn.
	// +optional
	Queued int32 `json:"queued"`
	// triggers are the last ten of the past week, newest first.
	// +listType=atomic
	// +optional
	Triggers []TriggerStatus `json:"triggers,omitempty"`
	// schedules say how far each schedule has come.
	// +listType=atomic
	// +optional
	Schedules []ScheduleStatus `json:"schedules,omitempty"`
	// request acknowledges the belay.dev/request annotation.
	// +optional
	Request *RequestStatus `json:"request,omitempty"`
}

// RunStatus names a run.
type RunStatus struct {
	// name of the AgentWorkflow.
	Name string `json:"name"`
	// phase of the run.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// time is when the run was created.
	Time metav1.Time `json:"time"`
}

// TriggerStatus says what became of a tick, a delivery or a request.
type TriggerStatus struct {
	// source is the schedule, the webhook or the request.
	Source string `json:"source"`
	// time is that of the tick, or when the delivery or the request came.
	Time metav1.Time `json:"time"`
	// run is the AgentWorkflow that it started, if it started one.
	// +optional
	Run string `json:"run,omitempty"`
	// reason is one word for why it started none.
	// +optional
	Reason string `json:"reason,omitempty"`
	// message says why it started none.
	// +optional
	Message string `json:"message,omitempty"`
}

// ScheduleStatus says how far a schedule has come.
type ScheduleStatus struct {
	// cron is the schedule's.
	Cron string `json:"cron"`
	// timeZone is the schedule's.
	// +optional
	TimeZone string `json:"timeZone,omitempty"`
	// since is the last tick, or when the schedule was added. Only later ticks are due.
	Since metav1.Time `json:"since"`
}

// AgentWorkflowTemplate starts runs of a workflow, each an AgentWorkflow of its own.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=awt,categories=belay
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="a template's name is a label of its runs, so it may have at most 63 characters"
// +kubebuilder:printcolumn:name="Active",type=integer,JSONPath=`.status.active`
// +kubebuilder:printcolumn:name="Queued",type=integer,JSONPath=`.status.queued`
// +kubebuilder:printcolumn:name="Last Run",type=string,JSONPath=`.status.lastRun.name`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.lastRun.phase`
// +kubebuilder:printcolumn:name="Started",type=date,JSONPath=`.status.lastRun.time`
// +kubebuilder:printcolumn:name="Next Run",type=string,JSONPath=`.status.nextRunTime`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
type AgentWorkflowTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the workflow, and what starts runs of it.
	Spec AgentWorkflowTemplateSpec `json:"spec"`
	// status sums up the triggers and the runs.
	// +default={"observedGeneration":-1}
	// +optional
	Status AgentWorkflowTemplateStatus `json:"status,omitzero"`
}

// AgentWorkflowTemplateList is a list of AgentWorkflowTemplates.
// +kubebuilder:object:root=true
type AgentWorkflowTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AgentWorkflowTemplate `json:"items"`
}
