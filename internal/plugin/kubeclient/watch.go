package kubeclient

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/protocol"
)

const (
	// redrawEvery is the shortest time between two boards.
	redrawEvery = 200 * time.Millisecond
	// journalPatience is how long a board waits for the journal.
	journalPatience = 5 * time.Second
)

// Watch hands on the board of a workflow, a lone task or a job whenever it changes, until each
// reports that it is done. It outlasts an outage of the API server. With detail, the boards have
// all that the journal adds.
func (c *Client) Watch(ctx context.Context, root client.Object, detail bool, each func(*viewmodel.Board) (done bool, err error)) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	s := viewmodel.Summarize(root)
	changed := make(chan struct{}, 1)
	roots := c.inform(ctx, s.Kind, client.MatchingFields{metav1.ObjectNameField: s.Name}, changed, stop)
	tasks := c.inform(ctx, v1alpha1.KindTask, inScope(root), changed, stop)
	annotate := c.annotator(root, detail)
	annotate(ctx, viewmodel.NewBoard(root, nil)) // reads the journal while the watches start
	if !cache.WaitFor(ctx, "", roots.HasSyncedChecker(), tasks.HasSyncedChecker()) {
		return context.Cause(ctx)
	}
	for {
		now, err := c.latest(ctx, roots.GetStore(), root)
		if err != nil {
			return err
		}
		var owned []*v1alpha1.AgentTask
		for _, item := range tasks.GetStore().List() {
			owned = append(owned, item.(*v1alpha1.AgentTask))
		}
		board := viewmodel.NewBoard(now, owned)
		if board.Over() && board.Open() {
			// The two watches keep no order between them, and a last board must be whole.
			if whole, err := c.owned(ctx, now, inScope(now)); err == nil {
				board = viewmodel.NewBoard(now, whole)
			}
		}
		annotate(ctx, board)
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

// latest returns the store's copy of an object. A watch may start in the past, where the object is
// missing or has the result of an earlier spec, so then only the API server is believed.
func (c *Client) latest(ctx context.Context, store cache.Store, known client.Object) (client.Object, error) {
	for _, item := range store.List() {
		object := item.(client.Object)
		order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), known.GetResourceVersion())
		if object.GetUID() == known.GetUID() && err == nil && order >= 0 {
			return object, nil
		}
	}
	return c.Reread(ctx, known)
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

// annotator returns a function that adds to a root's boards what only the journal knows, or else
// why it could not. Each call reads only the records that are new. Unless always is set, it leaves
// the journal alone until an agent has created a task.
func (c *Client) annotator(root client.Object, always bool) func(context.Context, *viewmodel.Board) {
	var history viewmodel.History
	from := &cursor{Client: c, scope: root.GetUID(), kind: protocol.RecordState}
	return func(ctx context.Context, board *viewmodel.Board) {
		if !always && !slices.ContainsFunc(board.Tasks, (*viewmodel.Task).Created) {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, journalPatience)
		defer cancel()
		unread := unlessNew(root, from.read(ctx, history.Add))
		state, err := history.State()
		if err == nil {
			board.Annotate(state)
		}
		if err := errors.Join(unread, err); err != nil {
			board.Warning = err.Error()
		}
	}
}
