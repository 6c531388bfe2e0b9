package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/manager/memory"
	"belay.dev/belay/internal/manager/store"
	"belay.dev/belay/internal/pods"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/internal/snapshot"
)

// This file serves the store. No request of a Pod names a scope: that follows from who is asking.

// storeAccess says which scope's store a request may use, and how.
type storeAccess func(*http.Request) (store.Access, error)

// routePacks adds the endpoints that protocol.StoreClient calls.
func (g *Gateway) routePacks(mux *http.ServeMux, prefix string, access storeAccess) {
	route := func(method, path string, serve storeHandler) {
		mux.Handle(method+" "+prefix+path, handler(func(w http.ResponseWriter, r *http.Request) error {
			granted, err := access(r)
			if err != nil {
				return err
			}
			return serve(w, r, g.files.For(granted))
		}))
	}
	route(http.MethodPost, "/list", forStore(g, listPacks))
	route(http.MethodPost, "/packs", g.putPack)
	route(http.MethodGet, "/packs/{digest}", g.readPack)
	route(http.MethodPost, "/check", forStore(g, checkPack))
	route(http.MethodPost, "/imports", forStore(g, g.listImports))
	route(http.MethodPost, "/imports/add", forStore(g, g.addImport))
}

type storeHandler func(http.ResponseWriter, *http.Request, store.Scoped) error

// forStore serves a JSON request to the store.
func forStore[In, Out any](
	g *Gateway, serve func(context.Context, store.Scoped, *memory.Reservation, In) (Out, error),
) storeHandler {
	return func(w http.ResponseWriter, r *http.Request, files store.Scoped) error {
		return serveJSON(g, w, r, files.Scope, func(ctx context.Context, room *memory.Reservation, in In) (Out, error) {
			return serve(ctx, files, room, in)
		})
	}
}

func (g *Gateway) accessByLease(r *http.Request) (store.Access, error) {
	lease, err := g.lease(r)
	return store.Access{Scope: lease.Scope, Lease: &lease}, err
}

// accessForAttachments keeps what is added, since only a conversation names it.
func (g *Gateway) accessForAttachments(r *http.Request) (store.Access, error) {
	access, err := g.accessByLease(r)
	access.Keep = true
	return access, err
}

// accessByPod admits the Pod that prepares a scope's workspace, and that of a job while it runs.
func (g *Gateway) accessByPod(r *http.Request) (none store.Access, err error) {
	caller, err := g.auth.pod(r)
	if err != nil {
		return none, err
	}
	var object corev1.Pod
	err = g.client.Get(r.Context(), caller.NamespacedName, &object, client.UnsafeDisableDeepCopy)
	if err != nil || object.UID != caller.UID {
		// The cache may be behind. A Pod that is gone loses its token, and so stops asking.
		return none, cmp.Or(err, errors.New("the Pod is not known yet"))
	}
	denied := refuse(http.StatusForbidden, "Pod %s neither prepares a workspace nor runs a job", caller.Name)
	switch object.Labels[v1alpha1.LabelRole] {
	case pods.RoleJob:
		job, err := g.jobOfPod(r.Context(), caller)
		if err == nil && (job.Process.Pod != caller.UID || job.Phase.Ended()) {
			err = denied
		}
		return store.Access{Scope: job.Scope}, err
	case pods.RoleWorkspace:
		scope, err := g.journal.Scope(r.Context(), object.Labels[v1alpha1.LabelScope])
		if err != nil && !errors.Is(err, journal.ErrNotFound) {
			return none, err
		}
		owner := metav1.GetControllerOf(&object)
		if owner != nil && string(owner.UID) == scope.ID && scope.Namespace == caller.Namespace {
			// Pruning does not wait for this Pod, so it must leave what the Pod writes.
			return store.Access{Scope: scope.ID, Keep: true}, nil
		}
	}
	return none, denied
}

func listPacks(
	ctx context.Context, files store.Scoped, room *memory.Reservation, after int64,
) (protocol.PackList, error) {
	return memory.Read(ctx, room, func() (page protocol.PackList, need int64, err error) {
		page, err = files.ListPacks(ctx, after)
		for _, pack := range page.Packs {
			need += loadCopies * int64(len(pack.Contents))
		}
		return page, need, err
	})
}

func checkPack(ctx context.Context, files store.Scoped, _ *memory.Reservation, digest string) (struct{}, error) {
	return struct{}{}, files.CheckPack(ctx, digest)
}

func (g *Gateway) putPack(w http.ResponseWriter, r *http.Request, files store.Scoped) error {
	if files.ReadOnly {
		return store.ErrReadOnly
	}
	if r.ContentLength > protocol.MaxPack {
		return refuse(http.StatusRequestEntityTooLarge, "a pack may have %d bytes", protocol.MaxPack)
	}
	leave, err := g.memory.Admit(files.Scope)
	if err != nil {
		return err
	}
	defer leave()
	body := g.memory.NewBuffer(files.Scope)
	defer body.Close()
	err = body.Receive(http.MaxBytesReader(w, r.Body, protocol.MaxPack), r.ContentLength, protocol.MaxPack)
	if err != nil {
		return unreadable(r.Context(), err)
	}
	return files.Put(r.Context(), body, body.Len())
}

func (g *Gateway) readPack(w http.ResponseWriter, r *http.Request, files store.Scoped) error {
	offset, badOffset := strconv.ParseInt(r.URL.Query().Get("offset"), 10, 64)
	length, badLength := strconv.ParseInt(r.URL.Query().Get("length"), 10, 64)
	if badOffset != nil || badLength != nil {
		return refuse(http.StatusBadRequest, "offset and length must be numbers of bytes")
	}
	leave, err := g.memory.Admit(files.Scope)
	if err != nil {
		return err
	}
	defer leave()
	// The part is gathered first, so that a slow caller holds no connection to the database or the bucket.
	part := g.memory.NewBuffer(files.Scope)
	defer part.Close()
	if err := part.Allocate(min(length, protocol.MaxPackRead)); err != nil {
		return err
	}
	if err := files.Read(r.Context(), r.PathValue("digest"), offset, length, part); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(part.Len(), 10))
	if _, err := part.WriteTo(w); err != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}

func (g *Gateway) listImports(
	ctx context.Context, files store.Scoped, _ *memory.Reservation, _ struct{},
) (map[string]string, error) {
	return g.journal.Imports(ctx, files.Scope)
}

// addImport takes only checkpoints that the journal has, which bounds the rows that a Pod can add.
func (g *Gateway) addImport(
	ctx context.Context, files store.Scoped, _ *memory.Reservation, done protocol.Import,
) (none struct{}, err error) {
	if files.ReadOnly {
		return none, store.ErrReadOnly
	}
	imports, err := g.journal.Imports(ctx, files.Scope)
	if err != nil {
		return none, err
	}
	_, journaled := imports[done.Old]
	if _, _, err := snapshot.RootBlob(done.Stored); err != nil || !journaled {
		return none, refuse(http.StatusBadRequest, "an import needs a journaled checkpoint, and its id in the store")
	}
	return none, g.journal.AddImport(ctx, files.Scope, done)
}
