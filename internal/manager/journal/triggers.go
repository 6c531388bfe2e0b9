package journal

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"belay.dev/belay/api/v1alpha1"
)

// These bound the triggers of one template that the leader has yet to act on.
const (
	maxWaitingTriggers     = 10_000
	maxWaitingTriggerBytes = 32 << 20
)

// ErrTooManyTriggers refuses a trigger while the leader is far behind.
var ErrTooManyTriggers = fmt.Errorf("%d triggers of this template, or %d MiB of them, have yet to start their runs",
	maxWaitingTriggers, maxWaitingTriggerBytes>>20)

// TriggerStage says how far a Trigger has come.
type TriggerStage int

// The stages, in their order.
const (
	// TriggerWaiting has no outcome yet.
	TriggerWaiting TriggerStage = iota
	// TriggerSettled has started its run, or has a Reason.
	TriggerSettled
	// TriggerAnnounced has its Event too.
	TriggerAnnounced
)

// Trigger is a tick, a delivery or a request that is to start one run of a template.
type Trigger struct {
	// ID is set by the journal, and orders the triggers.
	ID    int64        `json:"-"`
	Stage TriggerStage `json:"-"`

	Template types.NamespacedName `json:"-"`
	// Key tells a repeat from a new trigger of the same template.
	Key string `json:"-"`
	// Source names the schedule, the webhook or the request, for people.
	Source string    `json:"source"`
	Time   time.Time `json:"time"`
	// Noticed is set for a tick, whose Time may be long past when it is added. Its key is kept from then on.
	Noticed time.Time `json:"-"`
	// Schedule is the same for all ticks of one schedule, and empty for any other trigger.
	Schedule string `json:"schedule,omitempty"`
	// ByHand is true for a person's request, which spec.suspend does not stop.
	ByHand bool `json:"byHand,omitempty"`
	// Inputs are the values of parameters, and Untrusted names those that a stranger may have written.
	// Both are dropped once the trigger is settled.
	Inputs    map[string]string `json:"inputs,omitempty"`
	Untrusted []string          `json:"untrusted,omitempty"`

	// Run is set by the journal. It is the name that the run has, or would have had.
	Run string `json:"run"`
	// Reason and Message say why no run was started. A trigger that is added with them is settled already.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// TemplateOfInbox returns the template for which a Listener's InboxChanged was called, if it was not for a scope.
func TemplateOfInbox(inbox string) (template types.NamespacedName, isTemplate bool) {
	template.Namespace, template.Name, isTemplate = strings.Cut(inbox, string(types.Separator))
	return template, isTemplate
}

const selectTriggers = `SELECT id, stage, namespace, template, name, data FROM triggers
	WHERE namespace = $1 AND template = $2`

func (t *tx) triggers(template types.NamespacedName, more string, args ...any) (triggers []Trigger) {
	t.each(func(rows *sql.Rows) error {
		var row Trigger
		var data sql.RawBytes
		err := rows.Scan(&row.ID, &row.Stage, &row.Template.Namespace, &row.Template.Name, &row.Key, &data)
		if err != nil {
			return err
		}
		err = json.Unmarshal(data, &row)
		triggers = append(triggers, row)
		return err
	}, selectTriggers+more, append([]any{template.Namespace, template.Name}, args...)...)
	return triggers
}

// AddTrigger stores a trigger and wakes the leader. If the template has one with that key, it returns that instead.
func (j *Journal) AddTrigger(ctx context.Context, trigger Trigger) (stored Trigger, isNew bool, err error) {
	const insert = `INSERT INTO triggers (namespace, template, name, at, stage, data) SELECT $1, $2, $3, $4, $5, $6
		WHERE (SELECT count(*) < $7 AND coalesce(sum(length(data)), 0) < $8
			FROM triggers WHERE namespace = $1 AND template = $2 AND stage < 2)
		ON CONFLICT (namespace, template, name) DO NOTHING`
	template := trigger.Template
	// A key may come again after it is forgotten, when the first run may still exist. The time tells them apart.
	trigger.Run = v1alpha1.RunName(template.Name, fmt.Sprint(trigger.Key, "@", trigger.Time.UnixMicro()))
	trigger.Stage = TriggerWaiting
	if trigger.Reason != "" {
		trigger.Stage, trigger.Inputs, trigger.Untrusted = TriggerSettled, nil, nil
	}
	added := cmp.Or(trigger.Noticed, trigger.Time)
	var found []Trigger
	err = j.write(ctx, func(t *tx) {
		isNew = t.exec(insert, template.Namespace, template.Name, trigger.Key, added.UnixMicro(),
			int64(trigger.Stage), encode(t, trigger), maxWaitingTriggers, maxWaitingTriggerBytes) > 0
		found = t.triggers(template, ` AND name = $3`, trigger.Key)
		if isNew {
			t.notify(topicInbox + template.String())
		}
	})
	if err != nil {
		return Trigger{}, false, err
	}
	if len(found) == 0 {
		return Trigger{}, false, ErrTooManyTriggers
	}
	return found[0], isNew, nil
}

// OldestTriggers returns a template's first triggers in a stage.
func (j *Journal) OldestTriggers(
	ctx context.Context, template types.NamespacedName, stage TriggerStage, most int,
) ([]Trigger, error) {
	t := j.read(ctx)
	triggers := t.triggers(template, ` AND stage = $3 ORDER BY id LIMIT $4`, int64(stage), most)
	return triggers, t.err
}

// LastTriggers returns a template's last announced triggers, newest first.
func (j *Journal) LastTriggers(ctx context.Context, template types.NamespacedName, most int) ([]Trigger, error) {
	t := j.read(ctx)
	triggers := t.triggers(template, ` AND stage = 2 ORDER BY id DESC LIMIT $3`, most)
	return triggers, t.err
}

// AdvanceTriggers moves triggers on to a stage, with their Reason and Message. One that is there already stays as
// it is, so the first outcome stands.
func (j *Journal) AdvanceTriggers(ctx context.Context, triggers []Trigger, to TriggerStage) error {
	if len(triggers) == 0 {
		return nil
	}
	return j.write(ctx, func(t *tx) {
		for _, trigger := range triggers {
			trigger.Inputs, trigger.Untrusted = nil, nil
			t.exec(`UPDATE triggers SET stage = $2, data = $3 WHERE id = $1 AND stage < $2`,
				trigger.ID, int64(to), encode(t, trigger))
		}
	})
}

// TemplatesWithOpenTriggers returns the templates that have a trigger which is not announced.
func (j *Journal) TemplatesWithOpenTriggers(ctx context.Context) (templates []types.NamespacedName, err error) {
	t := j.read(ctx)
	t.each(func(rows *sql.Rows) error {
		var template types.NamespacedName
		err := rows.Scan(&template.Namespace, &template.Name)
		templates = append(templates, template)
		return err
	}, `SELECT DISTINCT namespace, template FROM triggers WHERE stage < 2`)
	return templates, t.err
}

// ForgetTriggers deletes the announced triggers that were added before a time. Their keys are then free again.
func (j *Journal) ForgetTriggers(ctx context.Context, before time.Time) error {
	const old = ` FROM triggers WHERE stage = 2 AND at < $1`
	t := j.read(ctx)
	if len(column[int](t, `SELECT 1`+old+` LIMIT 1`, before.UnixMicro())) == 0 {
		return t.err
	}
	return j.writeDeletion(ctx, func(t *tx) { t.exec(`DELETE`+old, before.UnixMicro()) })
}
