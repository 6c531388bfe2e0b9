// Package plan is Belay's state machine. A scope's State and the World that the controller has observed go
// in, and a Decision comes out. It does no I/O and has no clock. State.Decide is the place to start reading,
// and transition.go has the table of all that can happen to a round.
//
// The package uses these words:
//
//   - A scope is a workflow, or a lone task with the tasks that it creates. Its State is the reduction of
//     the records in its log, whose types are in package statelog.
//   - A task is a name with a Definition. A declared task is in the spec, and a created task was made by an
//     agent, its creator.
//   - A fan-out is a declared task with forEach. It is the creator of one task for each entry of its list, an item.
//   - The work is all tasks but the finally tasks, and the ending is how the work has ended.
//   - A round is one run-through of a task, and has one AgentTask. Each task has one current round. A rework,
//     an edit, a retry or a rewind retires that round and makes another. A round that has ended never changes
//     its result.
//   - An attempt is one try within a round, and a run is its conversation. A lease gives it to a runner.
//   - A wait is what keeps a round from going on, and a skip is why a round that has not started is not to.
//     Each pass works both out anew, so a skipped round can come back.
//   - A row is an entry of the workflow's spec.transitions, and a firing is a row being taken.
//   - A transition is one numbered thing that happened to a round or to the scope.
//   - A halt ends a scope from outside its graph: a cancel, the timeout, or the loss of its files. A stop is a
//     halt, or the firing of a row that has an end.
//   - A move takes the workspace's files from their volume to a new one, by way of the store.
//   - To claim a created task is for an agent to do it in its own conversation.
package plan
