// Package jobplan holds the rules of a BackgroundJob. It does no I/O and reads no clock.
//
// A job's State changes only through Step, which takes one Input. The gateway has the inputs that come from the
// job's Pod and from its agent, and the controller those that come from the cluster. The journal calls Step in
// the transaction that stores the result, so inputs take effect one at a time.
//
// The words of this package:
//
//   - To start a job is for one process of one Pod to be given its command. That happens at most once.
//   - To stop a job is to decide how it will end. It stays Running until its processes are dead, so that whoever
//     sees the end may rely on the files being left alone.
//   - A job is dead once its Pod has said so, has exited or gone, or has been silent for too long after a stop.
//
// For example, a person cancels a running job. The controller's Observation has Cancel set, so the job is stopped,
// and the controller deletes its Pod. The Pod kills the command and sends a PodReport with Over set. Only now is the
// job Cancelled. Had the command exited by itself just before, the PodReport would have had an exit code, and that
// would have counted instead.
package jobplan
