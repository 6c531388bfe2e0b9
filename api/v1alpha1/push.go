package v1alpha1

// Push delivers the files that a task's blockers ended with to the repository in workspace.git.
type Push struct {
	// branch is created or updated. Defaults to belay/ and the workflow's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=255
	// +optional
	Branch string `json:"branch,omitempty"`
	// pullRequest is opened for the branch, unless one is open. The task's subject is its title, and the task's
	// description its text.
	// +optional
	PullRequest *PullRequest `json:"pullRequest,omitempty"`
	// squash pushes one commit in place of those that agents have made.
	// +optional
	Squash bool `json:"squash,omitempty"`
	// allowCIChanges lets the push change files that define CI jobs, which run with the repository's secrets.
	// +optional
	AllowCIChanges bool `json:"allowCIChanges,omitempty"`
}

// PullRequest is a pull request on GitHub, or a merge request on GitLab.
type PullRequest struct {
	// forge is the kind of server that has the repository.
	// +kubebuilder:validation:Enum=GitHub;GitLab
	Forge string `json:"forge"`
	// base is the branch to merge into. Defaults to the one that was cloned, or else to the default branch.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=255
	// +optional
	Base string `json:"base,omitempty"`
	// draft opens it as a draft.
	// +optional
	Draft bool `json:"draft,omitempty"`
	// apiURL is the root of the forge's REST API, such as https://example.com/gitlab/api/v4. Defaults to the usual
	// place on the repository's host.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^https?://[^/@?#\s]+(/[^?#\s]*)?$`
	// +optional
	APIURL string `json:"apiURL,omitempty"`
}
