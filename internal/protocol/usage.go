package protocol

// UsagePath is where a user reads a namespace's ledger. A GET with the parameters from and to, which are days such as
// 2027-01-31 and both count, and by, once for each Grouping, gives a list of UsageRows. The token is as for a history.
const UsagePath = "/v1/usage"

// Grouping is something by which the ledger's sums are kept apart.
type Grouping string

// The groupings.
const (
	ByNamespace Grouping = "namespace"
	ByTemplate  Grouping = "template"
	ByModel     Grouping = "model"
	ByPerson    Grouping = "person"
	ByDay       Grouping = "day"
	ByRun       Grouping = "run"
)

// Groupings lists them all.
var Groupings = []Grouping{ByNamespace, ByTemplate, ByModel, ByPerson, ByDay, ByRun}

// UsageKey says what a UsageRow sums up. A field is empty unless its grouping was asked for, and where it is not known.
type UsageKey struct {
	Namespace string `json:"namespace,omitempty"`
	Day       string `json:"day,omitempty"`
	Template  string `json:"template,omitempty"`
	// Model is the AgentModel's name.
	Model string `json:"model,omitempty"`
	// Person is who started the work.
	Person string `json:"person,omitempty"`
	// Run, Kind and UID are those of a workflow or a lone task.
	Run  string `json:"run,omitempty"`
	Kind string `json:"kind,omitempty"`
	UID  string `json:"uid,omitempty"`
}

// UsageRow is one sum of the ledger.
type UsageRow struct {
	UsageKey
	// ApprovedBy is set in a row of one run.
	ApprovedBy []string `json:"approvedBy,omitempty"`

	Calls            int64   `json:"calls"`
	InputTokens      int64   `json:"inputTokens"`
	OutputTokens     int64   `json:"outputTokens"`
	CacheReadTokens  int64   `json:"cacheReadTokens"`
	CacheWriteTokens int64   `json:"cacheWriteTokens"`
	TotalTokens      int64   `json:"totalTokens"`
	Cost             float64 `json:"cost"`
}

// Add adds the counts of another row.
func (r *UsageRow) Add(other UsageRow) {
	r.Calls += other.Calls
	r.InputTokens += other.InputTokens
	r.OutputTokens += other.OutputTokens
	r.CacheReadTokens += other.CacheReadTokens
	r.CacheWriteTokens += other.CacheWriteTokens
	r.TotalTokens += other.TotalTokens
	r.Cost += other.Cost
}
