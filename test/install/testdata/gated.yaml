# Stops at the gate. Afterwards, "last" prints its input, and so the output of "first" that the journal has kept.
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata: {name: gated}
spec:
  agents:
  - {name: random, command: [cat, /proc/sys/kernel/random/uuid]}
  - {name: echo, command: [cat]}
  tasks:
  - name: first
    agent: random
    description: Print something that a second run would not.
  - name: gate
    human: true
    description: Go on?
    blockedBy: [first]
  - name: last
    agent: echo
    description: Print the input.
    blockedBy: [first, gate]
