package controller

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/plan"
	"belay.dev/belay/internal/statelog"
)

// The bounds of the ledger: how many years it goes back, and how many deleted runs of a namespace it keeps by name.
const (
	ledgerYears = 2
	ledgerRuns  = 100_000
	trimEvery   = time.Hour
)

// attribution returns what a decision's records tell the ledger. Most tell it nothing.
func attribution(p *pass, state *plan.State, records []statelog.Record) (news journal.Attribution) {
	for _, record := range records {
		for _, transition := range record.Transitions {
			switch {
			case transition.Cause == statelog.Applied:
				news.Template, news.StartedBy = p.root.GetLabels()[v1alpha1.LabelTemplate], state.Scope.StartedBy
			case transition.Answer != nil:
				news.ApprovedBy = state.ApprovedBy()
			}
		}
	}
	return news
}

// trimLedger keeps the ledger within its bounds for as long as this manager leads.
func (d Deps) trimLedger(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if !d.Leading() {
			return
		}
		oldest := journal.DayOf(d.Clock.Now().AddDate(-ledgerYears, 0, 0))
		err := d.Journal.TrimLedger(ctx, oldest, ledgerRuns)
		if err != nil && ctx.Err() == nil {
			logf.FromContext(ctx).Error(err, "Trimming the ledger")
		}
	}, trimEvery)
	return nil
}
