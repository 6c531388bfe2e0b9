package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BackgroundJobSpec is a command to run once. Its Pod settings count until the command has started.
// +kubebuilder:validation:XValidation:rule="has(self.timeout) == has(oldSelf.timeout) && (!has(self.timeout) || self.timeout == oldSelf.timeout)",message="a job's timeout is set when it is created; to end it sooner, set cancel"
type BackgroundJobSpec struct {
	// command is run by bash, or by sh in an image without it, byte for byte.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=100000
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a job runs once; to run another command, create another BackgroundJob"
	Command string `json:"command"`
	// timeout bounds the job, its start included. Defaults to 1h.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
	// workspaceClaimName is a PersistentVolumeClaim to mount at /workspace, such as a workflow's
	// status.workspace. Defaults to an empty folder.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	WorkspaceClaimName string `json:"workspaceClaimName,omitempty"`
	// cancel kills the command.
	// +optional
	Cancel bool `json:"cancel,omitempty"`

	PodSettings `json:",inline"`
}

// BackgroundJobStatus is a job's state.
type BackgroundJobStatus struct {
	Progress `json:",inline"`
	// exitCode is the command's, if it came to exit.
	// +optional
	ExitCode *int32 `json:"exitCode,omitempty"`
	// output is the last 2 KiB of the output. "kubectl belay output" prints more.
	// +optional
	Output string `json:"output,omitempty"`
}

// BackgroundJob runs a command once, in a Pod of its own.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=bgjob;bj,categories=belay
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Exit Code",type=integer,JSONPath=`.status.exitCode`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
type BackgroundJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the command and where it runs.
	Spec BackgroundJobSpec `json:"spec"`
	// status is the job's state.
	// +default={"observedGeneration":-1,"phase":"Pending"}
	// +optional
	Status BackgroundJobStatus `json:"status,omitzero"`
}

// BackgroundJobList is a list of BackgroundJobs.
// +kubebuilder:object:root=true
type BackgroundJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []BackgroundJob `json:"items"`
}
