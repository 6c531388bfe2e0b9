package journal

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
)

// FindTrigger returns the template's trigger that has a key, or ErrNotFound. Unlike AddTrigger it writes nothing.
func (j *Journal) FindTrigger(ctx context.Context, template types.NamespacedName, key string) (Trigger, error) {
	t := j.read(ctx)
	found := t.triggers(template, ` AND name = $3`, key)
	if len(found) == 0 {
		t.fail(ErrNotFound)
		return Trigger{}, t.err
	}
	return found[0], t.err
}
