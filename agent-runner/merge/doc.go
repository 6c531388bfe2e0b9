// Package merge joins the files of tasks that have worked on copies of their own. It reads and writes checkpoints in
// the store, and never checks a workspace out.
//
// The package's words:
//
//   - The base is what a task began with, its own files are what it ended with, and the head is what the workflow
//     has now.
//   - A path is contested if both the task and the head have changed it, each in another way.
//   - A pool is a Git folder on local disk, made by this package, with the objects of one repository.
//
// A merge has three steps. First it commits the task's uncommitted work in each repository that the task has changed.
// Then it merges the files, in the same way with and without Git. Last it commits the result in each repository, with
// the head's commit and the task's as parents. So the files decide, and history follows them.
//
// Git runs only in pools. It is given a task's objects, index, .gitignore and .gitattributes, and never its hooks or
// settings. An attribute can only name a program that the settings define, so nothing that a model wrote is run.
package merge
