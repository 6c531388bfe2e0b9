# Reviews each pull request of the repository's own people, and posts the review as a comment. A new push cancels the
# review of the last.
#
#   kubectl create secret generic hook --from-literal=secret="$(openssl rand -hex 32)"
#   kubectl create secret generic git --from-literal=username=USER --from-literal=password=TOKEN
#
# On GitHub, add a webhook for pull requests with that secret and the URL https://HOST/hooks/NAMESPACE/review/github.
# Only the clone and the script that posts get the token.
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflowTemplate
metadata:
  name: review
spec:
  parameters: [{name: number}, {name: title}, {name: head}, {name: base}]
  webhooks:
  - name: github
    scheme: GitHub
    secretRef: {name: hook, key: secret}
    when: >-
      body.action in ["opened", "reopened", "synchronize", "ready_for_review"] && !body.pull_request.draft &&
      body.pull_request.author_association in ["OWNER", "MEMBER", "COLLABORATOR"]
    inputsFrom:
      number: body.pull_request.number
      title: body.pull_request.title
      head: body.pull_request.head.sha
      base: body.pull_request.base.sha
  concurrency: {policy: Replace, by: number}
  workflow:
    budget: {cost: 5}
    timeout: 30m
    workspace:
      git:
        url: https://github.com/example/project.git
        revisionInput: head
        secretRef: {name: git}
    agents:
    - name: reviewer
      instructions: >-
        You review a pull request, whose head is checked out. See its changes with: git diff BASE...HEAD, where BASE is
        the input base. Name each fault with its file and line, or say that you found none.
      tools: [Bash, Read, Glob, Grep]
    - name: poster
      env:
      - {name: API, value: "https://api.github.com/repos/example/project"}
      mounts:
      - {path: /etc/git-login, secret: git}
      command:
      - sh
      - -ec
      - |
        cd "$(mktemp -d)"
        # Perl comes with Git, so the default image has it.
        number=$(perl -MJSON::PP -0777 -ne '
          my $task = decode_json($_);
          open my $comment, ">", "comment.json" or die $!;
          print $comment encode_json({body => $task->{upstream}{review}{output}});
          print int $task->{inputs}{number}')
        curl --fail --silent --show-error --output /dev/null --json @comment.json \
          --header "Authorization: Bearer $(cat /etc/git-login/password)" "$API/issues/$number/comments"
        echo "Commented on #$number"
    tasks:
    - name: review
      agent: reviewer
      description: Review the pull request.
    - name: post
      agent: poster
      blockedBy: [review]
