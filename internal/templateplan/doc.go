// Package templateplan has the rules of an AgentWorkflowTemplate. It does no I/O and reads no clock. The manager
// and the plugin both use it.
//
// The words of this package:
//
//   - A run is an AgentWorkflow that was made from a template.
//   - A trigger is what asks for a run: a tick of a schedule, a delivery to a webhook, or a person's request.
//   - A run is queued while it waits for its turn, and active from then until it has ended.
//   - A run's rivals are the others that its concurrency policy keeps it apart from.
package templateplan
