// Package controller holds Belay's reconcilers. They observe, ask a pure planner what to do, and write: first
// the journal, then objects and status, then Events. They are the only writers of status.
//
// The main one drives a scope, which is a workflow or a lone task with all its tasks, Pods and its volume.
// The scope's own object is its root. scope.go lists the steps of a pass, and the parts that take them.
// Each part has one job and one file, and keeps what it knows from one pass to the next.
package controller
