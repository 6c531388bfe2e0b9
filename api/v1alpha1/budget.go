package v1alpha1

import (
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Period is a stretch of the calendar, in UTC. A week starts on Monday.
// +kubebuilder:validation:Enum=Day;Week;Month
type Period string

// The periods.
const (
	PeriodDay   Period = "Day"
	PeriodWeek  Period = "Week"
	PeriodMonth Period = "Month"
)

// Around returns the start and the end of the period that a time lies in. An unset period is a month.
func (p Period) Around(at time.Time) (start, end time.Time) {
	year, month, day := at.UTC().Date()
	midnight := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	switch p {
	case PeriodDay:
		return midnight, midnight.AddDate(0, 0, 1)
	case PeriodWeek:
		sinceMonday := int(midnight.Weekday()+6) % 7
		start = midnight.AddDate(0, 0, -sinceMonday)
		return start, start.AddDate(0, 0, 7)
	}
	start = midnight.AddDate(0, 0, 1-day)
	return start, start.AddDate(0, 1, 0)
}

// PeriodBudget bounds what all calls to one AgentModel may use in each period. It needs tokens, cost or both.
type PeriodBudget struct {
	// tokens bounds the sum of input, output and cached tokens.
	// +kubebuilder:validation:Minimum=1
	// +optional
	Tokens int64 `json:"tokens,omitempty"`
	// cost bounds the cost. The AgentModel must have prices.
	// +optional
	Cost Text `json:"cost,omitempty"`
	// period is how often the count starts again. Defaults to Month.
	// +optional
	Period Period `json:"period,omitempty"`
}

// Limit returns the bounds of one period.
func (b PeriodBudget) Limit() Budget { return Budget{Tokens: b.Tokens, Cost: b.Cost} }

// Spending is what the calls to an AgentModel have used in its budget's present period.
type Spending struct {
	// since is when the period began.
	Since metav1.Time `json:"since"`
	// until is when the next period begins.
	Until metav1.Time `json:"until"`
	// tokens is the sum of input, output and cached tokens.
	Tokens int64 `json:"tokens"`
	// cost is a decimal number, in the currency of the prices.
	// +optional
	Cost string `json:"cost,omitempty"`
}

// TokensSpent reports whether so many tokens leave nothing of the budget.
func (b Budget) TokensSpent(tokens int64) bool { return b.Tokens > 0 && tokens >= b.Tokens }

// CostSpent reports whether such a cost leaves nothing of the budget. A limit that cannot be read is zero, and so is
// spent too.
func (b Budget) CostSpent(cost float64) bool {
	// Ten calls of 0.1 spend a budget of 1, in whichever order floating point adds them up.
	const rounding = 1e-10
	limit, _ := b.Cost.Amount()
	return b.Cost != "" && cost >= limit*(1-rounding)
}

// CheckAmounts returns the first fault in the prices or the budget. The schema cannot see them, since an amount may be
// written as a number or as a string.
func (s *AgentModelSpec) CheckAmounts() error {
	for _, price := range s.Pricing.amounts() {
		if _, err := price.Amount(); err != nil {
			return fmt.Errorf("pricing: %w", err)
		}
	}
	if s.Budget == nil {
		return nil
	}
	_, err := s.Budget.Cost.Amount()
	switch {
	case err != nil:
		return fmt.Errorf("budget.cost: %w", err)
	case s.Budget.Limit() == Budget{}:
		return errors.New("budget sets no limit; give it tokens or cost")
	case s.Budget.Cost != "" && s.Pricing == nil:
		return errors.New("budget.cost is set, but there is no pricing; add it, or budget in tokens")
	}
	return nil
}

func (p *Pricing) amounts() []Text {
	if p == nil {
		return nil
	}
	return []Text{p.Input, p.Output, p.CacheRead, p.CacheWrite, p.WebSearch}
}
