package v1alpha1

// ForEach makes one task for each item of a JSON list. The list may have 1,000 items, of 32 KiB each.
// +kubebuilder:validation:XValidation:rule="has(self.task) != has(self.input)",message="set either task or input"
type ForEach struct {
	// task is the blocker whose output holds the list.
	// +optional
	Task Name `json:"task,omitempty"`
	// input is the name of the input that holds the list.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Input string `json:"input,omitempty"`
	// path is a JSON Pointer to the list, such as /issues. Defaults to the whole output or input.
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:Pattern=`^(/([^~/]|~[01])*)*$`
	// +optional
	Path string `json:"path,omitempty"`
	// parallelism is the most items that are under way at once. Defaults to the workflow's parallelism,
	// which also bounds it.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	// +optional
	Parallelism int32 `json:"parallelism,omitempty"`
	// maxFailures is how many items may fail without failing the task. Defaults to 0.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000
	// +optional
	MaxFailures int32 `json:"maxFailures,omitempty"`
}
