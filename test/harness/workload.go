package harness

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/scripted"
)

// Workload returns a workflow that uses created tasks, a fan-out, rework, a background job, an approval and a
// finally task, and beside them a chain of notes that need only the model. Whatever befalls it, it must pass Audit.
func Workload(name string, notes int) string {
	const agent = "recovery: {backoff: 200ms}, resources: {limits: {memory: 64Mi}}"
	var spec strings.Builder
	fmt.Fprintf(&spec, `
kind: AgentWorkflow
metadata: {name: %s}
spec:
  agents:
  - {name: thinker, tools: [TaskCreate], %[2]s}
  - {name: worker, tools: [Bash], %[2]s}
  - {name: shipper, tools: [Bash], requireApproval: [Bash], %[2]s}
  transitions: [{from: review, event: needs-fix, to: write}]
  tasks:
  - {name: plan, agent: thinker, description: plan}
  - {name: write, agent: worker, description: write, blockedBy: [plan]}
  - {name: review, agent: worker, description: review, blockedBy: [write], outcomes: [approved, needs-fix]}
  - {name: ship, agent: shipper, description: ship, blockedBy: [review]}
  - {name: each, agent: thinker, description: each, blockedBy: [plan], forEach: {task: plan, parallelism: 1}}
  - {name: tidy, agent: thinker, description: tidy, blockedBy: [each], finally: true}
`, name, agent)
	for i, blocker := 0, "plan"; i < notes; i++ {
		fmt.Fprintf(&spec, "  - {name: note%d, agent: thinker, description: note, blockedBy: [%s]}\n", i, blocker)
		blocker = fmt.Sprint("note", i)
	}
	return spec.String()
}

// workloadOutputs are by the end of each task's name, and workloadEffects are the workspace's file "effects".
var workloadOutputs = map[string]string{"plan": workloadList, "1": "first part", "2": "second part", "write": "drafted",
	"review": "found a flaw", "write-r2": "mended", "review-r2": "found none", "ship": "shipped",
	"each": "2 of 2 items completed.", "each-1": "did left", "each-2": "did right", "tidy": "tidied"}

const workloadList = `["left", "right"]`

const workloadEffects = "draft\ncheck\nmend\nship\n"

var description = regexp.MustCompile(`<task_description[^>]*>\n(\w+)`)

var item = regexp.MustCompile(`(?s)<task_item>\n(.*)\n</task_item>`)

// ItemOf returns the item of a fan-out that a request is about, or "".
func ItemOf(r *scripted.Request) string {
	match := item.FindStringSubmatch(r.Prompt())
	if match == nil {
		return ""
	}
	return match[1]
}

// WorkloadModel is the model for a Workload. It refuses a task that was not handed what came before
// it, and after an interrupted command, a failed job or a loss of files it looks before it repeats.
func WorkloadModel(r *scripted.Request) scripted.Reply {
	step, interrupted, jobs, notices := r.Turn(), false, 0, 0
	hasLost, justLost := false, false
	for _, m := range r.Messages {
		justLost = strings.Contains(m.Text, "some files were lost")
		hasLost = hasLost || justLost
		notices += strings.Count(m.Text, "<task_notification")
		for _, result := range m.Results {
			jobs += strings.Count(result.Text, "[Background task")
			if interrupted = strings.Contains(result.Text, "interrupted"); interrupted {
				step--
			} else if result.IsError && !justLost {
				return scripted.Fail(http.StatusBadRequest, "a tool failed: "+result.Text)
			}
		}
	}
	// A command names its Pod, which shows whose result the journal took.
	effect := func(name string) scripted.Reply {
		command := "echo " + name + " >>effects; echo $HOSTNAME"
		if interrupted || hasLost {
			command = "grep -qsx " + name + " effects || " + command
		}
		return scripted.Use("Bash", scripted.Args{"command": command})
	}
	create := func(part string) scripted.Reply {
		return scripted.Use("TaskCreate", scripted.Args{"subject": part, "description": part})
	}
	finish := func(outcome, output string) scripted.Reply {
		return scripted.Use("Finish", scripted.Args{"outcome": outcome, "output": output})
	}

	var turns []scripted.Reply
	switch task := description.FindStringSubmatch(r.Prompt())[1]; {
	case task == "plan":
		turns = []scripted.Reply{create("first"), create("second"),
			scripted.Use("TaskUpdate", scripted.Args{"taskId": "2", "addBlockedBy": []string{"1"}}), scripted.Say(workloadList)}
	case task == "first", task == "second" && r.Mentions("first part"):
		return scripted.Say(task + " part")
	case task == "write" && r.Mentions("found a flaw") && r.Mentions("drafted"):
		turns = []scripted.Reply{effect("mend"), scripted.Say("mended")}
	case task == "write" && r.Mentions("second part"):
		turns = []scripted.Reply{effect("draft"), scripted.Say("drafted")}
	case task == "review" && r.Mentions("mended"):
		return finish("approved", "found none")
	case task == "review" && notices > jobs:
		return scripted.Fail(http.StatusBadRequest, "a job's end was told twice")
	case task == "review" && strings.Contains(r.Last().Text, "exit code: 0") && !justLost:
		return finish("needs-fix", "found a flaw")
	case task == "review" && notices < jobs:
		return scripted.Say("waiting")
	case task == "review" && r.Mentions("drafted"):
		// A job fails with its Pod, as when the kubelet dies while it starts that.
		command := "echo check >>effects"
		if jobs > 0 {
			command = "grep -qsx check effects || " + command
		}
		return scripted.Use("Bash", scripted.Args{"command": command, "run_in_background": true})
	case task == "ship" && r.Mentions("found none"):
		turns = []scripted.Reply{effect("ship"), scripted.Say("shipped")}
	case task == "each":
		return scripted.Say("did " + ItemOf(r))
	case task == "tidy" && r.Mentions("did left") && r.Mentions("did right") && r.Mentions(`phase="Completed"`):
		return scripted.Say("tidied")
	case task == "note":
		return scripted.Say("noted")
	}
	// Each task that can lose files has a command and then its last words.
	if hasLost && len(turns) > 0 {
		step = 1
		if justLost || interrupted {
			step = 0
		}
	}
	if step >= len(turns) {
		return scripted.Fail(http.StatusBadRequest, fmt.Sprintf("the workload has no step %d after %q", step, r.Last().Text))
	}
	return turns[step]
}

// Approve approves what a workflow's task "ship" asks, if it asks. Where that fails, call it again.
func (s *Space) Approve(ctx context.Context, workflow string) {
	var task v1alpha1.AgentTask
	if s.Client.Get(ctx, client.ObjectKey{Namespace: s.Name, Name: workflow + "-ship"}, &task) != nil {
		return
	}
	if q, answer := task.Status.Question, task.Spec.Answer; q != nil && (answer == nil || answer.Question != q.ID) {
		_ = s.Client.Patch(ctx, &task, client.RawPatch(types.MergePatchType,
			fmt.Appendf(nil, `{"spec": {"answer": {"question": %d, "outcome": "approved"}}}`, q.ID)))
	}
}
