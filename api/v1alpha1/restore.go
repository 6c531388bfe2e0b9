package v1alpha1

// The reasons of objects that do not run because they are copies of, or are left over from, earlier work.
// +phase=Failed
const (
	// ReasonRestored fails a workflow, lone task or lone job that was created again from a backup or a copy.
	// A retry runs a workflow or a task from its start.
	ReasonRestored = "Restored"
	// ReasonOrphaned cancels a task or a job that Belay made and that has lost its owner.
	// +phase=Cancelled
	ReasonOrphaned = "Orphaned"
)

// AnnotationReported is the object's own UID, on an orphan that has made a workflow or lone task of its
// owner's name fail with ReasonRestored. It does not do so to a later one.
const AnnotationReported = "belay.dev/reported"
