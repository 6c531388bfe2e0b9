# Clones a repository, fixes a bug under review, and pushes a branch once a person approves.
#
#   kubectl create secret generic git --from-literal=username=USER --from-literal=password=TOKEN
#   kubectl belay approve fix
#   kubectl belay reject fix -m "What must change"   # the coder gets the comment, and goes on
#
# Only the clone and the last task get the credential. That task is a script, and it pushes a patch
# from a fresh clone, so nothing that a model wrote runs beside the credential.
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
      url: &repository https://git.example.com/team/project.git
      secretRef: {name: git}
  agents:
  - name: planner
    instructions: You find the cause of a bug and plan the smallest fix, with a test.
    tools: [Read, Glob, Grep]
  - name: coder
    # Set image to one with the project's toolchain, such as golang:1.27.
    instructions: >-
      You carry out a plan. Run the tests in the background, and go on until they pass. Then commit,
      and save your commits with: git format-patch --stdout @{upstream} >.git/fix.patch
    tools: [Bash, Read, Write, Edit, Glob, Grep]
  - name: reviewer
    instructions: You review .git/fix.patch for correctness and tests. Say exactly what must change.
    tools: [Read, Glob, Grep]
  - name: pusher
    env:
    - {name: REPOSITORY, value: *repository}
    mounts:
    - {path: /etc/git-login, secret: git}
    command:
    - sh
    - -ec
    - |
      git config --global credential.helper \
        '!f() { echo "username=$(cat /etc/git-login/username)"; echo "password=$(cat /etc/git-login/password)"; }; f'
      cd "$(mktemp -d)"
      git clone --quiet "$REPOSITORY" .
      git am --quiet /workspace/.git/fix.patch
      branch=belay/$BELAY_RUN_ID
      git push --quiet --force origin "HEAD:refs/heads/$branch"
      echo "Pushed $branch"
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
    description: Push the fix as a new branch?
    blockedBy: [review]
  - name: push
    agent: pusher
    description: Push the branch.
    blockedBy: [approve]
  transitions:
  - {from: review, event: needs-fix, to: code, limit: 3}
  - {from: approve, event: rejected, to: code, limit: 3}
