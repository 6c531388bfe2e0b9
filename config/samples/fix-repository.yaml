# Clones a repository, fixes a bug under review, and pushes the branch belay/fix once a person approves.
#
#   kubectl create secret generic git --from-literal=username=USER --from-literal=password=TOKEN
#   kubectl belay diff fix
#   kubectl belay approve fix
#   kubectl belay reject fix -m "What must change"   # the coder gets the comment, and goes on
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata:
  name: fix
spec:
  inputs:
    bug: The sum of two numbers is wrong.
  budget: {cost: 10}
  workspace:
    git:
      url: https://git.example.com/team/project.git
      secretRef: {name: git}
  agents:
  - name: planner
    instructions: You find the cause of a bug and plan the smallest fix, with a test.
    tools: [Read, Glob, Grep]
  - name: coder
    # Set image to one with the project's toolchain, such as golang:1.27.
    instructions: You carry out a plan. Run the tests in the background, go on until they pass, and commit.
    tools: [Bash, Read, Write, Edit, Glob, Grep]
  - name: reviewer
    instructions: You review "git diff origin/HEAD" for correctness and tests. Change nothing, and say what must change.
    tools: [Bash, Read, Glob, Grep]
  tasks:
  - name: plan
    agent: planner
    description: Plan a fix for the bug.
  - name: code
    agent: coder
    description: Carry out the plan.
    blockedBy: [plan]
  - name: review
    agent: reviewer
    description: Review the patch.
    blockedBy: [code]
    outcomes: [approved, needs-fix]
    outcomeDescriptions:
      approved: The patch fixes the bug as planned, and a test shows it.
      needs-fix: Something must change before the patch is pushed.
  - name: approve
    human: true
    description: Push the fix?
    blockedBy: [review]
  - {name: push, push: {}, blockedBy: [approve]}
  transitions:
  - {from: review, event: needs-fix, to: code, limit: 3}
  - {from: approve, event: rejected, to: code, limit: 3}
