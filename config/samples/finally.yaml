# The last task runs however the workflow ends: completed, failed, timed out or cancelled.
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata:
  name: scratch
spec:
  timeout: 30m
  agents:
  - name: worker
    tools: [Read, Write]
  - name: cleaner
    command: [sh, -c, 'rm -rf drafts; echo "Removed the drafts of $BELAY_NAMESPACE/$BELAY_WORKFLOW."']
  tasks:
  - name: write
    agent: worker
    description: Write three slogans for a rope maker to files in drafts/, and reply with the best.
  - name: tidy
    agent: cleaner
    finally: true
