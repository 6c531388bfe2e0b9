package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/manifest"
	"belay.dev/belay/internal/plugin/storedfiles"
	"belay.dev/belay/internal/plugin/viewmodel"
)

// upload is the files of "run --file". A workflow has a store only once it exists, so it is applied with the id that
// the files will have, and waits for them.
type upload struct {
	files storedfiles.Inputs
	// id is empty if there are no files.
	id string
}

func newUpload(ctx context.Context, files storedfiles.Inputs) (upload, error) {
	if len(files) == 0 {
		return upload{}, nil
	}
	id, err := files.Identify(ctx)
	if err != nil {
		return upload{}, fmt.Errorf("--file: %w", err)
	}
	return upload{files: files, id: id}, nil
}

// keepUsedFiles gives the documents that name no files those that their tasks have used, and refuses any others.
// The manager would fail the work for such an edit, and by then the id that could undo it would be gone.
func keepUsedFiles(ctx context.Context, c *kubeclient.Client, documents []*manifest.Document) error {
	for _, d := range documents {
		if !d.TakesInputs() || d.Raw.GetName() == "" {
			continue
		}
		namespace := cmp.Or(d.Raw.GetNamespace(), c.Namespace)
		present, used, err := c.In(namespace).UsedFiles(ctx, d.Raw.GetKind(), d.Raw.GetName())
		if err != nil {
			return err
		}
		wanted, _, _ := unstructured.NestedString(d.Raw.Object, "spec", "workspace", "files")
		switch {
		case !used || wanted == present:
		case wanted == "":
			manifest.WithFiles(present)(d)
		default:
			return fmt.Errorf("%s has started with other files, or files of other times or modes, and its "+
				"workspace.files cannot change; leave out --file to go on with those, or use another name", d.Ref())
		}
	}
	return nil
}

// sendFiles puts the files into the store of each workflow and lone task.
func (a *app) sendFiles(ctx context.Context, c *kubeclient.Client, work []client.Object, u upload) error {
	for _, object := range work {
		_, isJob := object.(*v1alpha1.BackgroundJob)
		if isJob || u.id == "" {
			continue
		}
		ref := viewmodel.Summarize(object).Ref()
		if err := a.sendTo(ctx, c.In(object.GetNamespace()), object, u); err != nil {
			return fmt.Errorf("sending the files, which %s waits for: %w", ref, err)
		}
		a.err.printf(plain, "%s has its files\n", ref)
	}
	return a.err.Flush()
}

func (a *app) sendTo(ctx context.Context, c *kubeclient.Client, workflow client.Object, u upload) error {
	told := ""
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		id, err := u.files.Upload(ctx, c.StoreOf(workflow))
		switch {
		case err == nil && id != u.id:
			return false, errors.New("they have changed while they were read")
		case !kubeclient.NotStarted(err):
			return true, err
		}
		// It has no store yet. That lasts for long only if it is queued or invalid, or no manager sees it.
		now, err := c.Reread(ctx, workflow)
		if err != nil {
			return false, err
		}
		summary := viewmodel.Summarize(now)
		state := viewmodel.Describe(summary.Status)
		if summary.Phase.Ended() {
			return false, fmt.Errorf("it is %s", state)
		}
		if state != told {
			a.err.printf(plain, "waiting for the manager to take up %s\n", summary.Ref())
			told = state
		}
		return false, a.err.Flush()
	})
}
