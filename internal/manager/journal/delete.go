package journal

import "context"

// Delete removes a scope with everything in it. The archive then deletes its copies.
func (j *Journal) Delete(ctx context.Context, scope string) error {
	return j.write(ctx, func(t *tx) { t.deleteScope(scope) })
}

// DeleteKeepingCopies is Delete for a scope whose copies in the archive may be another installation's too.
func (j *Journal) DeleteKeepingCopies(ctx context.Context, scope string) error {
	return j.write(ctx, func(t *tx) {
		t.exec(`DELETE FROM archives WHERE scope = $1`, scope)
		t.deleteScope(scope)
	})
}

func (t *tx) deleteScope(scope string) {
	for _, pod := range column[string](t, `DELETE FROM leases WHERE scope = $1 RETURNING pod`, scope) {
		t.notify(topicPod + pod)
	}
	for _, table := range scoped {
		t.exec(`DELETE FROM `+table+` WHERE scope = $1`, scope)
	}
	t.exec(`DELETE FROM absences WHERE scope = $1`, scope)
}

// DeleteLeftovers removes what was written for a scope after its deletion, such as a model call that
// was still in flight. It never touches a scope that exists.
func (j *Journal) DeleteLeftovers(ctx context.Context) error {
	t := j.read(ctx)
	const deleted = `SELECT scope FROM usage UNION SELECT scope FROM runners EXCEPT SELECT scope FROM scopes`
	for _, scope := range column[string](t, deleted) {
		t.fail(j.write(ctx, func(t *tx) {
			for _, table := range scoped {
				t.exec(`DELETE FROM `+table+` WHERE scope = $1
					AND NOT EXISTS (SELECT 1 FROM scopes WHERE scope = $1)`, scope)
			}
		}))
	}
	return t.err
}
