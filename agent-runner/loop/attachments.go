package loop

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"belay.dev/belay/agent-runner/provider"
	"belay.dev/belay/agent-runner/tools"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// A result's images, PDFs and long output go to the store before the journal names them. No task fails because the
// store does not take one, or does not give it back. The model is told instead.

const (
	// maxStored bounds what one conversation adds to the store, whose quota the namespace's checkpoints need too.
	maxStored = 512 << 20
	// maxKept is how many of the newest files can be put back, and maxRestored how many bytes for one call.
	maxKept     = 1000
	maxRestored = 64 << 20
)

var errStoredEnough = fmt.Errorf("a conversation stores at most %d MiB", maxStored>>20)

// attach stores what belongs to a result besides its text, and adds to that text what could not be stored.
func (a *agent) attach(ctx context.Context, result *tools.Result) (attachments []protocol.Attachment) {
	for _, shown := range result.Media {
		size := int64(len(shown.Content))
		id, err := a.store(ctx, bytes.NewReader(shown.Content), size)
		if err != nil {
			// The model can see it for as long as this lease lasts.
			slog.Warn("an attachment was not stored", "task", a.Assignment.Task, "cause", err)
			id = fmt.Sprintf("%x", sha256.Sum256(shown.Content))
		}
		a.contents[id] = shown.Content
		attachments = append(attachments, protocol.Attachment{ID: id, Type: shown.Type, Size: size, Path: shown.Path,
			Tokens: shown.Tokens, Pages: shown.Pages})
	}
	for _, file := range a.Outputs.TakeNew() {
		attachment, err := a.storeFile(ctx, file)
		if err != nil {
			result.Text += fmt.Sprintf("\n[%s lasts only as long as this Pod: %.300v]", file.Path, err)
			continue
		}
		attachments = append(attachments, attachment)
	}
	return attachments
}

func (a *agent) storeFile(ctx context.Context, kept tools.KeptFile) (protocol.Attachment, error) {
	file, err := os.Open(kept.Path)
	if err != nil {
		return protocol.Attachment{}, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return protocol.Attachment{}, err
	}
	id, err := a.store(ctx, io.LimitReader(file, info.Size()), info.Size())
	return protocol.Attachment{ID: id, Type: kept.Type, Size: info.Size(), Path: kept.Path}, err
}

func (a *agent) store(ctx context.Context, content io.Reader, size int64) (id string, err error) {
	if a.state.Stored+size > maxStored {
		return "", errStoredEnough
	}
	return snapshot.PutAttachment(ctx, a.Session.Attachments(), content)
}

// addAttachments notes those of a result, and returns the ones that the model is sent.
func (s *state) addAttachments(attachments []protocol.Attachment) (media []protocol.Attachment) {
	for _, attachment := range attachments {
		s.Stored += attachment.Size
		if attachment.Tokens > 0 {
			media = append(media, attachment)
		} else {
			s.Kept = append(s.Kept, attachment)
		}
	}
	s.Kept = s.Kept[max(len(s.Kept)-maxKept, 0):]
	return media
}

// fetcher returns a function that copies attachments from the store. It reads the store's index when it is first
// called, which in the Pod that made them is never.
func (a *agent) fetcher(ctx context.Context) func(id string, to io.Writer) error {
	open := sync.OnceValues(func() (*snapshot.Repository, error) { return snapshot.Open(ctx, a.Session.Attachments()) })
	return func(id string, to io.Writer) error {
		if !protocol.Stored(id) {
			return fmt.Errorf("%w: the store did not take it", snapshot.ErrDamaged)
		}
		repository, err := open()
		if err != nil {
			return err
		}
		return snapshot.CopyAttachment(ctx, repository, id, to)
	}
}

// restoreOutputs puts back the kept files that a call names or, if it names only a folder of them, the newest there.
// The tool tells the model of one that is still missing.
func (a *agent) restoreOutputs(ctx context.Context, call protocol.ToolCall) error {
	named := a.state.keptFiles(call, filepath.Base)
	if len(named) == 0 {
		named = a.state.keptFiles(call, filepath.Dir)
	}
	fetch := a.fetcher(ctx)
	for _, file := range named {
		err := a.Outputs.Restore(file.Path, func(to io.Writer) error { return fetch(file.ID, to) })
		if endsLease(ctx, err) {
			return err
		}
		if err != nil {
			slog.Warn("an output was not put back", "task", a.Assignment.Task, "cause", err)
		}
	}
	return nil
}

// keptFiles returns the newest files of whose paths a call has the given part.
func (s *state) keptFiles(call protocol.ToolCall, part func(path string) string) (files []protocol.Attachment) {
	var size int64
	for _, file := range slices.Backward(s.Kept) {
		if size+file.Size <= maxRestored && bytes.Contains(call.Input, []byte(part(file.Path))) {
			files, size = append(files, file), size+file.Size
		}
	}
	return files
}

// loadMedia returns the bytes of the conversation's images and PDFs, and takes out those that cannot be had.
func (a *agent) loadMedia(ctx context.Context) (provider.Contents, error) {
	contents := provider.Contents{}
	lost := mediaDrop{Why: "the store did not give it back"}
	fetch := a.fetcher(ctx)
	for place, attachment := range mediaOf(a.state.Messages) {
		if a.contents[attachment.ID] == nil {
			var content bytes.Buffer
			err := fetch(attachment.ID, &content)
			if endsLease(ctx, err) {
				return nil, err
			}
			if err != nil {
				lost.Places, lost.detail = append(lost.Places, place), err.Error()
				continue
			}
			a.contents[attachment.ID] = content.Bytes()
		}
		contents[attachment.ID] = a.contents[attachment.ID]
	}
	a.dropMedia(lost)
	a.contents = contents
	return contents, nil
}

// endsLease reports whether an error says nothing of the store, but that this runner is to stop.
func endsLease(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, protocol.ErrLeaseLost))
}
