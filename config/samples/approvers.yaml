# An agent drafts a migration, and only the database team can let it through. A rejection sends the work back, and
# what the approver wrote stays in front of the agent in all later rounds.
#
#   kubectl create rolebinding dba --clusterrole belay-approver --group dba
#   kubectl belay run -f config/samples/approvers.yaml
#   kubectl belay tell migration/draft "The table has 40 million rows; take no long lock"
#   kubectl belay approve migration
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata:
  name: migration
spec:
  agents:
  - name: author
    instructions: You write SQL migrations for PostgreSQL.
    tools: [Read, Write, Edit]
  tasks:
  - name: draft
    description: Write up.sql and down.sql, which add an indexed column "region" to the table "orders".
  - name: approve
    human: true
    description: May this migration be scheduled?
    blockedBy: [draft]
    approvers: {groups: [dba]}
  - name: announce
    description: Write a short notice of the migration in up.sql for the people on call.
    blockedBy: [approve]
  transitions:
  - {from: approve, event: rejected, to: draft}
