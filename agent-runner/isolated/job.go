package isolated

import (
	"context"
	"os"

	"belay.dev/belay/agent-runner/checkpoint"
	"belay.dev/belay/internal/protocol"
)

// JobCopy is the files of a background job.
type JobCopy struct {
	files   *checkpoint.Workspace
	store   checkpoint.Store
	exclude []string
	// cache is a temporary folder.
	cache string
}

// OpenForJob fills an empty folder with the files that a job's task had when it started the job.
func OpenForJob(ctx context.Context, store checkpoint.Store, dir string, grant protocol.JobGrant) (*JobCopy, error) {
	cache, err := os.MkdirTemp("", "belay-checkpoints")
	if err != nil {
		return nil, err
	}
	c := &JobCopy{files: checkpoint.NewWorkspace(dir, cache), store: store, exclude: grant.Exclude, cache: cache}
	return c, new(waiter).untilStoreWorks(ctx, func() error {
		if err := c.files.Empty(); err != nil {
			return err
		}
		return c.files.Switch(ctx, store, "", grant.Files)
	})
}

// Save stores the files as the job has left them. It waits for a store that is full or down until ctx ends.
func (c *JobCopy) Save(ctx context.Context) (id string, err error) {
	defer func() { _ = os.RemoveAll(c.cache) }()
	err = new(waiter).untilStoreWorks(ctx, func() (err error) {
		id, err = c.files.Save(ctx, c.store, c.exclude)
		return err
	})
	return id, err
}
