package webhooks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/templateplan"
	"belay.dev/belay/internal/webhookrules"
)

const (
	// evaluateWithin bounds all the expressions of a delivery together. Each has a limit on its cost too.
	evaluateWithin = 5 * time.Second
	messageLength  = 1024
)

var log = logf.Log.WithName("webhooks")

// delivery is one whose sender has been proved.
type delivery struct {
	*endpoint
	journal *journal.Journal
	now     time.Time
	// id is the same for its repeats.
	id string
}

func (d delivery) trigger() journal.Trigger {
	return journal.Trigger{
		Template: d.templateKey(),
		Key:      fmt.Sprintf("webhook/%s/%s", d.Name, d.id),
		Source:   fmt.Sprintf("webhook %s", d.Name),
		Time:     d.now,
	}
}

// earlierAnswer returns nil unless the delivery has a receipt. With one it does not matter what the template says now.
func (d delivery) earlierAnswer(ctx context.Context) *answer {
	receipt, err := d.journal.FindTrigger(ctx, d.templateKey(), d.trigger().Key)
	switch {
	case errors.Is(err, journal.ErrNotFound):
		return nil
	case err != nil:
		return d.journalFailed(err)
	}
	return duplicate(receipt)
}

func duplicate(receipt journal.Trigger) *answer {
	if receipt.Reason != "" {
		return &answer{Result: resultDuplicate, Message: "it started no run: " + receipt.Message}
	}
	return &answer{Result: resultDuplicate, Run: receipt.Run}
}

// judge returns the inputs of the run that the delivery is to start, or why it is to start none.
func (d delivery) judge(ctx context.Context, header http.Header, body []byte) (map[string]string, *answer) {
	rules, err := d.rules()
	switch {
	case err != nil:
		return nil, refuse(v1alpha1.ReasonInvalidSpec, err.Error())
	case d.template.Spec.Suspend:
		return nil, refuse(v1alpha1.ReasonSuspended, "the template was suspended")
	case isPing(d.Scheme, header):
		return nil, refuse(v1alpha1.ReasonDeliveryIgnored, "it is GitHub's ping, and its signature is right")
	}
	payload, err := webhookrules.NewPayload(header, withoutForm(d.Scheme, body))
	if err != nil {
		return nil, refuse(v1alpha1.ReasonInvalidPayload, err.Error())
	}

	ctx, cancel := context.WithTimeout(ctx, evaluateWithin)
	defer cancel()
	objection, err := rules.Objection(ctx, payload)
	if err != nil {
		return nil, refuse(v1alpha1.ReasonExpressionFailed, err.Error())
	}
	if objection != "" {
		return nil, refuse(v1alpha1.ReasonDeliveryIgnored, objection)
	}
	inputs, err := rules.Inputs(ctx, payload)
	if err != nil {
		return nil, refuse(v1alpha1.ReasonExpressionFailed, err.Error())
	}
	// The leader makes the run in the same way. What it would refuse must get no receipt.
	if _, err := templateplan.NewRun(d.template, templateplan.Start{Inputs: inputs}); err != nil {
		return nil, refuse(v1alpha1.ReasonInvalidInputs, err.Error())
	}
	return inputs, nil
}

// accept writes the receipt. Only a new one counts against the rate, so repeats cannot keep other deliveries out.
func (d delivery) accept(ctx context.Context, inputs map[string]string) *answer {
	if d.runs.TokensAt(d.now) < 1 {
		message := fmt.Sprintf("a webhook starts at most %d runs at once, and then %d a second", runsAtOnce, runsASecond)
		return d.note(ctx, refuse(v1alpha1.ReasonTooManyDeliveries, message))
	}
	trigger := d.trigger()
	trigger.Inputs = inputs
	trigger.Untrusted = slices.Sorted(maps.Keys(inputs))
	receipt, isNew, err := d.journal.AddTrigger(ctx, trigger)
	switch {
	case errors.Is(err, journal.ErrTooManyTriggers):
		return refuse(v1alpha1.ReasonTooManyDeliveries, err.Error())
	case err != nil:
		return d.journalFailed(err)
	case !isNew:
		return duplicate(receipt)
	}
	d.runs.ReserveN(d.now, 1)
	return &answer{Result: resultAccepted, Run: receipt.Run}
}

// note has the template's status and Events show a refusal, and returns it. A note is no receipt: it has a key of its
// own, so the delivery can still start a run if it comes again once the cause is mended.
func (d delivery) note(ctx context.Context, refusal *answer) *answer {
	refusal.Message = plan.OneLine(refusal.Message, messageLength)
	if !d.notes.AllowN(d.now, 1) {
		return refusal
	}
	trigger := d.trigger()
	trigger.Key += fmt.Sprintf("/%s/%d", refusal.Result, d.template.Generation)
	trigger.Reason, trigger.Message = refusal.Result, refusal.Message
	if _, _, err := d.journal.AddTrigger(ctx, trigger); err != nil {
		log.Error(err, "Noting a delivery that started no run", "webhook", d.owner(), "reason", refusal.Result)
	}
	return refusal
}

// journalFailed keeps the cause from the sender, since it may name the database.
func (d delivery) journalFailed(err error) *answer {
	log.Error(err, "Refusing a delivery", "webhook", d.owner())
	return refuse(v1alpha1.ReasonJournalUnavailable, "the delivery could not be stored; send it again")
}
