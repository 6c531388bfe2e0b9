package cluster

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/view"
)

// redrawEvery is the shortest time between two boards.
const redrawEvery = 200 * time.Millisecond

// Watch hands on the board of a workflow, a lone task or a job whenever it changes, until each
// reports that it is done. It outlasts an outage of the API server.
func (c *Client) Watch(ctx context.Context, root client.Object, each func(*view.Board) (done bool, err error)) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	s := view.Summarize(root)
	changed := make(chan struct{}, 1)
	roots := c.inform(ctx, s.Kind, client.MatchingFields{metav1.ObjectNameField: s.Name}, changed, stop)
	tasks := c.inform(ctx, v1alpha1.KindTask, inScope(root), changed, stop)
	if !cache.WaitFor(ctx, "", roots.HasSyncedChecker(), tasks.HasSyncedChecker()) {
		return context.Cause(ctx)
	}
	for {
		items := roots.GetStore().List()
		if len(items) == 0 || items[0].(client.Object).GetUID() != s.UID {
			return fmt.Errorf("%s %w", s.Ref(), errGone)
		}
		now := items[0].(client.Object)
		var owned []*v1alpha1.AgentTask
		for _, item := range tasks.GetStore().List() {
			owned = append(owned, item.(*v1alpha1.AgentTask))
		}
		board := view.NewBoard(now, owned)
		if board.Over() && board.Open() {
			// The two watches keep no order between them, and a last board must be whole.
			if whole, err := c.Board(ctx, now); err == nil {
				board = whole
			}
		}
		if done, err := each(board); done || err != nil {
			return err
		}
		pause := time.After(redrawEvery)
		select {
		case <-changed:
			<-pause
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (c *Client) inform(ctx context.Context, kind string, selector client.ListOption, changed chan<- struct{}, fail func(error)) cache.SharedIndexInformer {
	request := func(raw metav1.ListOptions) (client.ObjectList, []client.ListOption) {
		list, _ := c.kube.Scheme().New(v1alpha1.GroupVersion.WithKind(kind + "List")) // every kind has its list
		return list.(client.ObjectList), []client.ListOption{client.InNamespace(c.Namespace), selector, &client.ListOptions{Raw: &raw}}
	}
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list, options := request(raw)
			return list, c.kube.List(ctx, list, options...)
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			list, options := request(raw)
			return c.kube.Watch(ctx, list, options...)
		},
	}, newObject(kind), 0, nil)
	signal := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	// Neither call can fail before the informer runs.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: signal, DeleteFunc: signal, UpdateFunc: func(_, now any) { signal(now) }})
	_ = informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			fail(err)
		}
	})
	go informer.RunWithContext(ctx)
	return informer
}

// Annotator returns a function that adds to a root's boards what only the journal knows. Each call
// reads only the records that are new.
func (c *Client) Annotator(root client.Object) func(context.Context, *view.Board) error {
	var history view.History
	from := &cursor{Client: c, scope: root.GetUID(), kind: protocol.RecordState}
	return func(ctx context.Context, board *view.Board) error {
		if err := unlessNew(root, from.read(ctx, history.Add)); err != nil {
			return err
		}
		state, err := history.State()
		if err == nil {
			board.Annotate(state)
		}
		return err
	}
}
