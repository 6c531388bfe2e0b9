package kubeclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
)

var errNoHistory = errors.New("the journal has no history")

// cursor is a reader's place in a scope's records, or in those of one task or kind.
type cursor struct {
	*Client
	scope      types.UID
	task, kind string
	after      int64
}

// scopeOf returns the scope whose journal has an object's records.
func scopeOf(object client.Object) types.UID {
	owner := ownerOf(object)
	if owner == nil {
		return object.GetUID()
	}
	if _, isJob := object.(*v1alpha1.BackgroundJob); isJob {
		return types.UID(object.GetLabels()[v1alpha1.LabelScope])
	}
	return owner.UID
}

// read hands on each page of the records that are new.
func (c *cursor) read(ctx context.Context, each func([]protocol.Record) error) error {
	for {
		page, err := c.page(ctx)
		if err != nil || len(page) == 0 {
			return err
		}
		if err := each(page); err != nil {
			return err
		}
		c.after = page[len(page)-1].ID
	}
}

func (c *cursor) all(ctx context.Context) (records []protocol.Record, err error) {
	err = c.read(ctx, func(page []protocol.Record) error {
		records = append(records, page...)
		return nil
	})
	return records, err
}

func (c *cursor) page(ctx context.Context) (page []protocol.Record, err error) {
	token, err := c.token(ctx, reader)
	if err != nil {
		return nil, err
	}
	body, err := c.gatewayRequest(http.MethodGet, protocol.HistoryPath, string(c.scope)).
		SetHeader(protocol.HeaderToken, token).
		Param("after", strconv.FormatInt(c.after, 10)).
		Param("task", c.task).
		Param("kind", c.kind).
		DoRaw(ctx)
	if err != nil {
		return nil, c.gatewayError(err, body, fmt.Errorf("%w of this object", errNoHistory))
	}
	return page, json.Unmarshal(body, &page)
}

// unlessNew drops the error of a history that is missing because the work has yet to start.
func unlessNew(object client.Object, err error) error {
	if errors.Is(err, errNoHistory) && viewmodel.Summarize(object).Started.IsZero() {
		return nil
	}
	return err
}

// History reads the transitions and outputs of the scope that a workflow or task belongs to.
func (c *Client) History(ctx context.Context, object client.Object) (*viewmodel.History, error) {
	var states, outputs []protocol.Record
	var both errgroup.Group
	read := func(kind string, into *[]protocol.Record) {
		both.Go(func() (err error) {
			from := &cursor{Client: c, scope: scopeOf(object), kind: kind}
			*into, err = from.all(ctx)
			return err
		})
	}
	read(protocol.RecordState, &states)
	read(protocol.RecordOutput, &outputs)
	if err := unlessNew(object, both.Wait()); err != nil {
		return nil, err
	}
	history := &viewmodel.History{}
	return history, history.Add(append(states, outputs...))
}
