# Three agents write a report. The reviewer can send it back to the writer up to three times.
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata:
  name: report
spec:
  inputs:
    topic: Architectures for multi-agent orchestration
  agents:
  - name: collector
    instructions: You gather sources.
    tools: [Bash, Read, Write]
  - name: writer
    instructions: You write technical reports.
    tools: [Read, Write, Edit]
  - name: reviewer
    instructions: You check facts and structure.
    tools: [Read]
  tasks:
  - name: collect
    agent: collector
    description: Collect material on the topic.
  - name: write
    agent: writer
    description: Write the report.
    blockedBy: [collect]
  - name: review
    agent: reviewer
    description: Review the report.
    blockedBy: [write]
    outcomes: [approved, needs-fix]
  transitions:
  - {from: review, event: needs-fix, to: write, limit: 3}
