# Tasks need no workflow. They may be applied in any order: a blocker that does not exist yet is waited for.
apiVersion: belay.dev/v1alpha1
kind: AgentTask
metadata:
  name: summarise
spec:
  description: Summarise the findings in three sentences.
  blockedBy: [investigate]
  agent:
    instructions: You write short summaries.
---
apiVersion: belay.dev/v1alpha1
kind: AgentTask
metadata:
  name: investigate
spec:
  description: List the trade-offs between optimistic and pessimistic locking.
  agent: {}
