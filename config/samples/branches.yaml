# An incomplete result adds a task, a person has the last word, and any failure is explained.
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata:
  name: branches
spec:
  timeout: 2h
  agents:
  - name: analyst
    instructions: You compare software.
  tasks:
  - name: compare
    description: Compare three message queues, and say whether the comparison is complete.
    outcomes: [complete, incomplete]
    timeout: 10m
    retries: 2
  - name: supplement
    description: Supply what the comparison lacks.
    onDemand: true
  - name: recommend
    description: Recommend one of the queues.
    blockedBy: [compare, supplement]
  - name: approve
    description: Is the recommendation good to publish?
    human: true
    blockedBy: [recommend]
  - name: explain
    description: Explain the failure in two sentences.
    onDemand: true
  transitions:
  - {from: compare, event: incomplete, to: supplement}
  - {from: approve, event: rejected, to: recommend, limit: 2}
  - {from: "*", event: failed, to: explain}
