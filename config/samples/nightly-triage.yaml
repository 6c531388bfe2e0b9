# Every night, judges each open ticket, sums them up, and tells the team's chat.
# It needs the Secrets tracker (key TOKEN) and chat (key url).
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflowTemplate
metadata: {name: triage}
spec:
  parameters:
  - {name: focus, default: checkout and payments}
  schedules:
  - {cron: "0 2 * * *", timeZone: Europe/Berlin}
  concurrency: {policy: Skip}
  keep: {completed: 7}
  workflow:
    budget: {cost: 20}
    notify:
    - {phases: [Completed, Failed, WaitingInput], urlSecretRef: {name: chat, key: url}, format: Slack}
    agents:
    - name: tracker
      command: [bash, -c, 'curl -fsS -H "Authorization: Bearer $TOKEN" https://tracker.example.com/api/open-tickets']
      envFrom: [{secretRef: {name: tracker}}]
    - name: triager
      instructions: You triage the tickets of a web shop. Tickets about the input "focus" come first.
    tasks:
    - {name: fetch, agent: tracker}
    - name: judge
      agent: triager
      description: Say in one line how urgent the ticket is, and why.
      blockedBy: [fetch]
      forEach: {task: fetch, parallelism: 5, maxFailures: 3}
    - name: sum-up
      agent: triager
      description: List the tickets by urgency. Name any that could not be judged.
      blockedBy: [judge]
