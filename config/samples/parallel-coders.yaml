# Three coders build a feature each, at the same time and in a copy of their own. Their merged work is tested, and opened
# as a pull request once a person approves.
#
#   kubectl create secret generic git --from-literal=password=TOKEN   # it must be able to push and open pull requests
#   kubectl belay diff shop
#   kubectl belay approve shop
#   kubectl belay reject shop -m "What must change"   # "mend" gets the comment, and the tests run again
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata:
  name: shop
spec:
  budget: {cost: 20}
  workspace:
    isolated: true
    git:
      url: https://github.com/example/shop.git
      secretRef: {name: git}
  agents:
  # Set the image of both to one with the project's toolchain, such as golang:1.27.
  - name: coder
    instructions: You make one change, with tests. Go on until they pass, and commit.
    tools: [Bash, Read, Write, Edit, Glob, Grep]
  - name: tests
    command: [make, test]
  tasks:
  - name: search
    agent: coder
    description: Add a search for products.
  - name: export
    agent: coder
    description: Add an export of orders to CSV.
  - name: coupons
    agent: coder
    description: Add coupons to the basket.
  - name: mend
    agent: coder
    description: Mend what the feedback names.
    onDemand: true
  - {name: test, agent: tests, blockedBy: [search, export, coupons, mend]}
  - name: approve
    human: true
    description: Open a pull request?
    blockedBy: [test]
  - name: deliver
    subject: Add search, export and coupons
    blockedBy: [approve]
    push:
      pullRequest: {forge: GitHub}
  transitions:
  - {from: test, event: failed, to: mend, limit: 3}
  - {from: approve, event: rejected, to: mend, limit: 3}
