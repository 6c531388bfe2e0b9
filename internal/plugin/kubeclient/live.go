package kubeclient

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
)

const (
	// silencePatience is how long a stream may be silent before it is taken for broken.
	silencePatience = 3 * livetext.KeepAlive
	// activityPatience is how long an overview waits to hear what its tasks are doing.
	activityPatience = 2 * time.Second
)

// frameHandler takes the next records and pieces, and reports whether it has had all that it wants.
type frameHandler func([]protocol.Record, []livetext.Piece) (done bool, err error)

// watch hands on the task's new records and its drafts as they come, until handle is done or the stream ends.
// It returns only the errors of handle and of reading the history. Without the stream the caller still has the history.
func (c *cursor) watch(ctx context.Context, handle frameHandler) error {
	token, err := c.token(ctx, reader)
	if err != nil {
		return err
	}
	streaming, hangUp := context.WithCancel(ctx)
	defer hangUp()
	silence := time.AfterFunc(silencePatience, hangUp)
	defer silence.Stop()
	body, refusal := c.gatewayRequest(http.MethodGet, livetext.WatchPath, string(c.scope)).
		SetHeader(protocol.HeaderToken, token).
		Param("task", c.task).
		MaxRetries(0).
		Stream(streaming)
	if refusal != nil {
		return nil // The caller reads the history next, which tells of any lasting fault.
	}
	defer func() { _ = body.Close() }()
	frames := json.NewDecoder(body)
	for {
		var frame livetext.Frame
		if frames.Decode(&frame) != nil {
			return nil // The same holds here.
		}
		silence.Reset(silencePatience)
		done, err := c.takeFrame(ctx, frame, handle)
		if done || err != nil {
			return err
		}
	}
}

func (c *cursor) takeFrame(ctx context.Context, frame livetext.Frame, handle frameHandler) (done bool, err error) {
	if frame.After > c.after {
		err := c.read(ctx, func(page []protocol.Record) error {
			_, err := handle(page, nil)
			return err
		})
		if err != nil {
			return false, err
		}
	}
	records := slices.DeleteFunc(frame.Records, func(r protocol.Record) bool { return r.ID <= c.after })
	if len(records) > 0 {
		c.after = records[len(records)-1].ID
	}
	return handle(records, frame.Pieces)
}

// Activities returns what the running tasks of an overview are doing. It returns none if the manager does not answer.
func (c *Client) Activities(ctx context.Context, overview *viewmodel.Overview) (activities []livetext.Activity) {
	isRunning := func(task *viewmodel.Task) bool { return task.Current().Phase == v1alpha1.Running }
	if !slices.ContainsFunc(overview.Tasks, isRunning) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, activityPatience)
	defer cancel()
	token, err := c.token(ctx, reader)
	if err != nil {
		return nil
	}
	body, err := c.gatewayRequest(http.MethodGet, livetext.ActivityPath, string(overview.UID)).
		SetHeader(protocol.HeaderToken, token).
		DoRaw(ctx)
	if err != nil || json.Unmarshal(body, &activities) != nil {
		return nil
	}
	return activities
}
