# One task for each ticket, two at a time. One bad ticket does not sink the summary, and a retry runs only that one.
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata:
  name: tickets
spec:
  inputs:
    tickets:
    - {id: 101, title: The login page is blank in Safari}
    - {id: 102, title: Please add a dark theme}
    - {id: 103, title: An invoice was sent twice}
  agents:
  - name: triager
    instructions: You triage the tickets of a web shop.
  tasks:
  - name: judge
    description: Say in one line how urgent the ticket is, and why.
    forEach: {input: tickets, parallelism: 2, maxFailures: 1}
  - name: sum-up
    description: List the tickets by urgency. Name any that could not be judged.
    blockedBy: [judge]
