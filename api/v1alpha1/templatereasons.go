package v1alpha1

// The reasons of a template's runs.
// +phase=Pending
const (
	// ReasonQueued means that the run waits for an earlier run of its template to end.
	ReasonQueued = "Queued"
)

// The reasons of a template's triggers. The template's status shows why the last trigger started no run.
// ReasonSuspended and ReasonInvalidSpec are such reasons too, and so is ReasonCreateFailed for a run that the API
// server refuses.
// +event=Warning
const (
	// ReasonRunStarted means that the trigger has made a run.
	// +event=Normal
	ReasonRunStarted = "RunStarted"
	// ReasonRunSkipped means that an earlier run has not ended, and the concurrency policy is Skip.
	ReasonRunSkipped = "RunSkipped"
	// ReasonQueueFull means that as many runs wait as maxQueued allows.
	ReasonQueueFull = "QueueFull"
	// ReasonTickMissed means that a later tick was due before this one could start its run.
	ReasonTickMissed = "TickMissed"
	// ReasonInvalidInputs means that a required parameter has no value, or that an input cannot be used.
	ReasonInvalidInputs = "InvalidInputs"
	// ReasonTemplateDeleted means that the template was deleted before the trigger could start its run.
	ReasonTemplateDeleted = "TemplateDeleted"
)
