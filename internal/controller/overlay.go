package controller

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// cacheLag is how long an object that the cache has never shown is believed to exist.
const cacheLag = 10 * time.Second

// overlay gives a scope its own writes until the cache has caught up with them.
type overlay[T client.Object] struct {
	written map[types.UID]write[T]
}

type write[T client.Object] struct {
	object T
	// at is zero once the cache has shown the object. If it leaves the cache after that, it is gone.
	at time.Time
}

func (o *overlay[T]) put(object T, now time.Time) {
	if o.written == nil {
		o.written = map[types.UID]write[T]{}
	}
	object.SetManagedFields(nil)
	o.written[object.GetUID()] = write[T]{object, now}
}

func (o *overlay[T]) remove(object T) { delete(o.written, object.GetUID()) }

// over returns the cached objects, with newer writes in their place and new objects added.
func (o *overlay[T]) over(cached []T, now time.Time) []T {
	unseen := maps.Clone(o.written)
	for i, object := range cached {
		own, written := unseen[object.GetUID()]
		if !written {
			continue
		}
		delete(unseen, object.GetUID())
		if isNewer(own.object, object) {
			cached[i] = own.object
			o.written[object.GetUID()] = write[T]{object: own.object}
		} else {
			o.remove(object)
		}
	}
	for _, uid := range slices.Sorted(maps.Keys(unseen)) {
		if now.Sub(unseen[uid].at) < cacheLag {
			cached = append(cached, unseen[uid].object)
		} else {
			delete(o.written, uid)
		}
	}
	return cached
}

func isNewer(a, b client.Object) bool {
	order, _ := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return order > 0
}

// pointers returns a pointer to each item of a list.
func pointers[T any](items []T) []*T {
	out := make([]*T, len(items))
	for i := range items {
		out[i] = &items[i]
	}
	return out
}
