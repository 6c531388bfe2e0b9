# An agent that reads a web page and judges it by a skill from a ConfigMap.
apiVersion: v1
kind: ConfigMap
metadata:
  name: upgrade-skill
data:
  SKILL.md: |
    ---
    name: judge-upgrade
    description: How we decide whether to take a new release. Use it whenever you judge release notes.
    ---
    Go through checklist.md, and quote the release notes for each point.
  checklist.md: |
    - Is anything removed, or does a default change?
    - Does stored data need a migration?
---
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata:
  name: upgrade
spec:
  inputs:
    notes: https://example.com/releases/latest
  agents:
  - name: judge
    description: Judges release notes.
    tools: [WebFetch]
    mounts:
    - {path: /skills/judge-upgrade, configMap: upgrade-skill}
  tasks:
  - name: judge
    description: Read the release notes, and say whether we can upgrade.
    outcomes: [safe, risky]
    outcomeDescriptions:
      safe: Nothing needs to be done but to change the version.
      risky: A person must act or decide first.
  transitions:
  - {from: judge, event: risky, end: Completed}
