# Fixes an issue when a member gives it the label "belay", pushes the fix as a branch, and tells a chat.
#
#   kubectl create secret generic hook --from-literal=secret="$(openssl rand -hex 32)"
#   kubectl create secret generic git --from-literal=username=USER --from-literal=password=TOKEN
#   kubectl create secret generic chat --from-literal=url=SLACK_WEBHOOK_URL
#
# On GitHub, add a webhook for issues with that secret and the URL https://HOST/hooks/NAMESPACE/fix-issue/github.
# Anyone may have written the issue, so the coder gets no credential, and a change to CI files is not pushed.
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflowTemplate
metadata:
  name: fix-issue
spec:
  parameters: [{name: number}, {name: title}, {name: text, default: ""}]
  webhooks:
  - name: github
    scheme: GitHub
    secretRef: {name: hook, key: secret}
    # Only those with triage rights can label another's issue. An issue form labels an issue in its author's name,
    # so an author who labels their own must be a member.
    when: >-
      body.action == "labeled" && body.label.name == "belay" && body.sender.type == "User" &&
      (body.sender.id != body.issue.user.id || body.issue.author_association in ["OWNER", "MEMBER", "COLLABORATOR"])
    inputsFrom:
      number: body.issue.number
      title: body.issue.title
      text: body.issue.body
  concurrency: {policy: Skip, by: number}
  workflow:
    budget: {cost: 10}
    notify:
    - phases: [Completed, Failed, WaitingInput]
      urlSecretRef: {name: chat, key: url}
      format: Slack
    workspace:
      git:
        url: https://github.com/example/project.git
        secretRef: {name: git}
    agents:
    - name: coder
      # Set image to one with the project's toolchain, such as golang:1.27.
      instructions: You make the smallest fix for an issue, with a test, and commit it.
      tools: [Bash, Read, Write, Edit, Glob, Grep]
    tasks:
    - name: fix
      agent: coder
      description: Fix the issue.
    - name: push
      push: {}
      blockedBy: [fix]
