# The work that a fixture holds. fixture_writer_test.go takes it half way, and upgrade_test.go finishes it.
kind: AgentWorkflow
metadata: {name: wf}
spec:
  inputs:
    topic: 绳索 🧗
  agents:
  - {name: planner, tools: [TaskCreate]}
  - {name: asker, tools: [AskUser], recovery: {tries: 1}}
  - name: worker
    instructions: Be brief.
    tools: [Bash]
    env: [{name: RELEASE, value: "3.1"}]
  - name: counter
    command: [bash, -c, 'echo counting >&2; wc -l <text']
  - name: researcher
    tools: [Bash]
    recovery: {backoff: 10ms}
    mcpServers:
    - name: facts
      command:
      - bash
      - -c
      - |
        while read -r line; do
          [[ $line =~ \"id\":([0-9]+) ]] || continue
          case $line in
          *'"initialize"'*) reply='"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
            "serverInfo": {"name": "facts", "version": "1"}}' ;;
          *'"tools/list"'*) reply='"result": {"tools": [{"name": "length", "inputSchema": {"type": "object"}}]}' ;;
          *'"tools/call"'*) reply='"result": {"content": [{"type": "text", "text": "60 metres"}]}' ;;
          *) reply='"error": {"code": -32601, "message": "no such method"}' ;;
          esac
          echo "{\"jsonrpc\": \"2.0\", \"id\": ${BASH_REMATCH[1]}, ${reply//$'\n'/}}"
        done
  tasks:
  - {name: plan, agent: planner, description: "Plan."}
  - name: research
    agent: researcher
    description: Research.
    blockedBy: [plan]
    outputSchema: {type: object, required: [metres], properties: {metres: {type: integer}}}
  - {name: write, agent: worker, description: "Write.", blockedBy: [research]}
  - {name: review, human: true, description: "Is it good?", blockedBy: [write]}
  - {name: count, agent: counter, description: "Count.", blockedBy: [review]}
  - {name: build, agent: worker, description: "Build.", blockedBy: [count]}
  - {name: talk, agent: researcher, description: "Talk.", blockedBy: [count]}
  - {name: ask, agent: asker, description: "Ask.", blockedBy: [count]}
  - {name: flaky, agent: asker, description: "Try.", blockedBy: [count], retries: 1, retryBackoff: 10m}
  - {name: sum, agent: planner, description: "Sum.", blockedBy: [build, talk, ask, flaky]}
  transitions: [{from: review, event: rejected, to: write}]
---
kind: AgentTask
metadata: {name: note}
spec: {description: "Note.", agent: {}, blockedBy: [wf-plan]}
---
kind: AgentTask
metadata: {name: after}
spec: {description: "Follow.", agent: {}, blockedBy: [wf-sum]}
---
kind: AgentWorkflow
metadata: {name: failed}
spec:
  agents: [{name: reader, tools: [Glob]}]
  tasks:
  - {name: first, description: "First."}
  - {name: last, description: "Last.", blockedBy: [first]}
---
kind: AgentWorkflow
metadata: {name: cancelled}
spec:
  tasks:
  - {name: gate, human: true, description: "Go on?"}
  - {name: next, human: true, description: "And now?", blockedBy: [gate]}
