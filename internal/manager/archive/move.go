package archive

import (
	"context"
	"io"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/statelog"
)

var log = logf.Log.WithName("archive")

// Start moves what is due and deletes the copies of what was deleted, until ctx ends. The leader runs it.
func (a *Archive) Start(ctx context.Context) error {
	if a.bucket == nil {
		return nil
	}
	var staying map[journal.Scope]bool
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		a.deleteStrayCopies(ctx)
		staying = a.moveQuietScopes(ctx, staying)
	}, min(a.bucket.after/4, time.Minute))
	return nil
}

// deleteStrayCopies empties the folders of the scopes that this journal has deleted. It goes only by the
// journal's own notes and never lists the bucket, which other installations may share.
func (a *Archive) deleteStrayCopies(ctx context.Context) {
	strays, err := a.journal.StrayCopies(ctx)
	logFailure(ctx, err)
	for _, c := range strays {
		logFailure(ctx, a.delete(ctx, c), "folder", c.Folder)
	}
}

// moveQuietScopes archives what is due. It takes and returns the scopes that were found to have nothing
// to move, each at the version that it had, so that they are not read again until they change.
func (a *Archive) moveQuietScopes(ctx context.Context, stayed map[journal.Scope]bool) map[journal.Scope]bool {
	quiet, err := a.journal.Quiet(ctx, a.clock.Now().Add(-a.bucket.after))
	logFailure(ctx, err)
	staying := map[journal.Scope]bool{}
	for _, scope := range quiet {
		if stayed[scope] {
			staying[scope] = true
			continue
		}
		staying[scope], err = a.move(ctx, scope)
		logFailure(ctx, err, "kind", scope.Kind, "namespace", scope.Namespace, "name", scope.Name)
	}
	return staying
}

func logFailure(ctx context.Context, err error, about ...any) {
	if ctx.Err() == nil && counted(err) != nil {
		log.Error(err, "The archive is behind; nothing is lost, and it will be tried again", about...)
	}
}

func (a *Archive) delete(ctx context.Context, c journal.Copy) error {
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	if err := a.bucket.empty(ctx, c.Folder); err != nil {
		return err
	}
	return a.journal.ForgetCopy(ctx, c.Scope)
}

// move archives a scope at the version given, or reports that it stays.
func (a *Archive) move(ctx context.Context, scope journal.Scope) (stays bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	ended, err := a.ended(ctx, scope.ID)
	if !ended {
		return err == nil, err
	}
	extent, err := a.journal.Extent(ctx, scope.ID)
	if err != nil || extent.Bulk == 0 {
		return err == nil, err
	}
	if err := a.journal.BeginCopy(ctx, scope.ID, a.bucket.folder(scope)); err != nil {
		return false, err
	}
	c, err := a.journal.Copy(ctx, scope.ID)
	if err != nil {
		return false, err
	}
	// What was brought back only to be read needs no second export.
	if c.Extent != extent || a.bucket.verify(ctx, c) != nil {
		c, err = a.export(ctx, c)
		if err != nil {
			return false, err
		}
	}
	if c.Version != scope.Version {
		return false, journal.ErrStale
	}
	err = a.journal.Evict(ctx, scope.ID, c.Digest, c.Extent)
	if err == nil {
		log.Info("Archived", "kind", scope.Kind, "namespace", scope.Namespace, "name", scope.Name, "key", key(c))
	}
	return false, err
}

// export uploads the scope as it stands, and reads that back.
func (a *Archive) export(ctx context.Context, c journal.Copy) (journal.Copy, error) {
	if err := a.bucket.reach(ctx); err != nil {
		return c, err
	}
	file, digest, err := spool(func(out io.Writer) (err error) {
		c.Extent, err = a.journal.Export(ctx, c.Scope, out)
		return err
	})
	if err != nil {
		return c, err
	}
	defer func() { _ = file.Close() }()
	c.Digest = digest
	if err := a.bucket.upload(ctx, c, file); err != nil {
		return c, err
	}
	return c, a.bucket.verify(ctx, c)
}

func (a *Archive) ended(ctx context.Context, scope string) (bool, error) {
	_, records, err := a.journal.State(ctx, scope)
	if err != nil {
		return false, err
	}
	log, err := statelog.ReadAll(records)
	for _, record := range slices.Backward(log) {
		if record.Scope != nil {
			return record.Scope.Phase.Ended(), nil
		}
	}
	return false, err
}
