package kubeclient

import (
	"context"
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
	// redrawEvery is the shortest time between two overviews.
	redrawEvery = 200 * time.Millisecond
	// journalPatience is how long an overview waits for the journal.
	journalPatience = 5 * time.Second
)

// Detail says how much of the journal an overview is to have.
type Detail int

const (
	// Brief leaves the journal alone until an agent has created a task, whose creator only the journal knows.
	Brief Detail = iota
	// Full always adds exact times and abandoned rounds.
	Full
)

// Watch hands on the overview of a workflow, a lone task or a job whenever it changes, until each reports that it is
// done. It outlasts an outage of the API server.
func (c *Client) Watch(ctx context.Context, root client.Object, detail Detail,
	each func(*viewmodel.Overview) (done bool, err error)) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	s := viewmodel.Summarize(root)
	changed := make(chan struct{}, 1)
	roots := c.inform(ctx, s.Kind, client.MatchingFields{metav1.ObjectNameField: s.Name}, changed, stop)
	tasks := c.inform(ctx, v1alpha1.KindTask, inScope(root), changed, stop)
	annotate := c.annotator(root, detail)
	annotate(ctx, viewmodel.NewOverview(root, nil)) // This reads the journal while the watches start.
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
		overview := viewmodel.NewOverview(now, owned)
		if overview.Over() && overview.Open() {
			// The watch of the tasks may lag behind that of the root, and no later overview would mend that.
			whole, err := c.owned(ctx, now, inScope(now))
			if err == nil {
				overview = viewmodel.NewOverview(now, whole)
			}
		}
		annotate(ctx, overview)
		done, err := each(overview)
		if done || err != nil {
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

// inform starts a watch that signals on changed. It calls fail for errors that trying again would not mend.
func (c *Client) inform(ctx context.Context, kind string, selector client.ListOption,
	changed chan<- struct{}, fail func(error)) cache.SharedIndexInformer {
	request := func(raw metav1.ListOptions) (client.ObjectList, []client.ListOption) {
		list, _ := c.kube.Scheme().New(v1alpha1.GroupVersion.WithKind(kind + "List")) // Every kind has its list.
		options := []client.ListOption{client.InNamespace(c.Namespace), selector, &client.ListOptions{Raw: &raw}}
		return list.(client.ObjectList), options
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
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    signal,
		DeleteFunc: signal,
		UpdateFunc: func(_, now any) { signal(now) },
	})
	_ = informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) {
		if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			fail(err)
		}
	})
	go informer.RunWithContext(ctx)
	return informer
}

// annotator returns a function that adds to a root's overviews what only the journal knows, or else
// why it could not. Each call reads only the records that are new.
func (c *Client) annotator(root client.Object, detail Detail) func(context.Context, *viewmodel.Overview) {
	var history viewmodel.History
	from := &cursor{Client: c, scope: root.GetUID(), kind: protocol.RecordState}
	return func(ctx context.Context, overview *viewmodel.Overview) {
		if detail == Brief && !slices.ContainsFunc(overview.Tasks, (*viewmodel.Task).Created) {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, journalPatience)
		defer cancel()
		if err := unlessNew(root, from.read(ctx, history.Add)); err != nil {
			overview.Warning = err.Error()
		}
		overview.Annotate(&history)
	}
}
