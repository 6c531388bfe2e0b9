package protocol

import "time"

// The forges that a pull request can be opened on.
const (
	GitHub = "GitHub"
	GitLab = "GitLab"
)

// Push is what a push task is to do. Its subject and description are in the Assignment.
type Push struct {
	// URL is the repository's.
	URL            string       `json:"url"`
	Branch         string       `json:"branch,omitempty"`
	PullRequest    *PullRequest `json:"pullRequest,omitempty"`
	Squash         bool         `json:"squash,omitempty"`
	AllowCIChanges bool         `json:"allowCIChanges,omitempty"`
	// Approved is true if a person's task comes before the push. No line is then pushed that the diff lacks.
	Approved bool `json:"approved,omitempty"`
	// Time is the date of the commit that the task makes. It is the round's, so that a resume makes the same one.
	Time time.Time `json:"time"`
	// Own are the commits that the workflow may have pushed to the branch. Only these may be replaced.
	Own []string `json:"own,omitempty"`
	// Files are those from before all work, and those that the task's blockers ended with. The gateway adds them.
	Files Versions `json:"files"`
}

// PullRequest says where and how one is opened.
type PullRequest struct {
	Forge  string `json:"forge"`
	Base   string `json:"base,omitempty"`
	Draft  bool   `json:"draft,omitempty"`
	APIURL string `json:"apiURL,omitempty"`
}

// Pushing is journaled before a push is sent, so that its commit is known as the workflow's own after any crash.
type Pushing struct {
	Branch string `json:"branch"`
	Commit string `json:"commit"`
	// Replaces is the workflow's own commit that the branch has until the push lands, if it has one.
	Replaces string `json:"replaces,omitempty"`
}

// Pushed is the output of a push task.
type Pushed struct {
	Branch string `json:"branch"`
	Commit string `json:"commit"`
	// PullRequest is the address of its page.
	PullRequest string `json:"pullRequest,omitempty"`
	// Notes tell of what a person may not expect, such as files that were left out.
	Notes []string `json:"notes,omitempty"`
}
