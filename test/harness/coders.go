package harness

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"belay.dev/belay/test/scripted"
)

// CodersRepository fills the repository that Coders work on.
const CodersRepository = `printf 'a\n1\n2\n3\n4\n5\n6\nb\n' >shared; touch team; git add .; git commit -qm Start`

// Coders returns an isolated workflow in which three coders commit in parallel. Two of them change different lines of
// the file "shared", and each adds its name to "team", which is a conflict for all but the first. The task "check"
// must then give CodersResult. settings are further fields of each coder's agent.
func Coders(name, git string, settings [3]string) string {
	return fmt.Sprintf(`
kind: AgentWorkflow
metadata: {name: %[1]s}
spec:
  workspace: {isolated: true, git: %[2]s}
  agents:
  - {name: a, tools: [Bash], recovery: {backoff: 200ms}, %[3]s}
  - {name: b, tools: [Bash], recovery: {backoff: 200ms}, %[4]s}
  - {name: c, tools: [Bash], recovery: {backoff: 200ms}, %[5]s}
  - name: check
    command: [sh, -ec, 'git fsck --no-dangling 2>&1; git status --short; git log --format=%%s | grep "^Add" | sort -u; cat shared team *.txt | xargs']
  tasks:
  - {name: a, agent: a, description: a of %[1]s}
  - {name: b, agent: b, description: b of %[1]s}
  - {name: c, agent: c, description: c of %[1]s}
  - {name: check, agent: check, blockedBy: [a, b, c]}
`, name, git, settings[0], settings[1], settings[2])
}

// CodersResult shows a sound and clean repository with the commits and the changes of all three.
const CodersResult = "Add a\nAdd b\nAdd c\nA 1 2 3 4 5 6 B a b c a b c"

// coderCommand can be run any number of times, and resolves a conflict in "team" by keeping all names.
const coderCommand = `set -e; echo $me >$me.txt; sed -i "s/^$me$/\U&/" shared
names=$({ grep -x "[abc]" team || true; echo $me; } | sort -u); echo "$names" >team
git add -A; git -c user.name=$me -c user.email=$me@belay.invalid commit -qm "Add $me" --allow-empty; echo committed`

// CodersModel returns the model for Coders. It answers none of a workflow's three before all have started. Whatever it
// is told, of a conflict, an interruption or lost files, it runs its command again.
func CodersModel() scripted.Script {
	var mu sync.Mutex
	started, gates := map[string]map[string]bool{}, map[string]*scripted.Gate{}
	return func(r *scripted.Request) scripted.Reply {
		if last := r.Last(); last.Text == "" && strings.Contains(r.Result(), "committed") {
			return scripted.Say("Done.")
		}
		match := coderDescription.FindStringSubmatch(r.Prompt())
		coder, workflow := match[1], match[2]

		mu.Lock()
		defer mu.Unlock()
		if gates[workflow] == nil {
			started[workflow], gates[workflow] = map[string]bool{}, scripted.NewGate()
		}
		started[workflow][coder] = true
		if len(started[workflow]) == 3 {
			gates[workflow].Open()
		}
		return scripted.Use("Bash", scripted.Args{"command": "me=" + coder + "; " + coderCommand}).Behind(gates[workflow])
	}
}

var coderDescription = regexp.MustCompile(`<task_description[^>]*>\n(\w) of (\w+)`)
