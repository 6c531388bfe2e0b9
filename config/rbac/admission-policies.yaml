# Generated from charts/belay/templates/admission-policies.yaml by make generate. DO NOT EDIT.
---
# Bind this in a namespace. It exists only with the policy above, without which it would let one edit any task.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: belay-approver
rules:
- apiGroups: [belay.dev]
  resources: [agentworkflows]
  verbs: [get, list, watch]
- apiGroups: [belay.dev]
  resources: [agenttasks]
  verbs: [get, list, watch, patch, answer]
# With this account's token the plugin reads the outputs and files of work that waits for an answer.
- apiGroups: [""]
  resources: [serviceaccounts/token]
  resourceNames: [belay-evidence]
  verbs: [create]
---
# A client signs what it does in an annotation under by.belay.dev/. That has the user's name, the occasion, and any of
# the user's groups, each on a line. This policy lets nobody write another's.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: belay-names
spec:
  failurePolicy: Fail
  # The defaults are spelled out, since a server-side apply replaces this field whole and would show them as drift.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups: [belay.dev]
      apiVersions: ["*"]
      operations: [CREATE, UPDATE]
      resources: [agentworkflows, agenttasks]
      scope: "*"
  variables:
  # An apply that removes the last annotation leaves null in their place.
  - name: now
    expression: "dyn(object.metadata).?annotations.orValue(null) == null ? {} : dyn(object.metadata).annotations"
  - name: before
    expression: "oldObject == null ? {} : dyn(oldObject.metadata).?annotations.orValue({})"
  - name: written
    expression: |-
      variables.now.filter(key, key.startsWith('by.belay.dev/') &&
        !(key in variables.before && variables.before[key] == variables.now[key]))
  # A restore must be able to create an object with the signatures of the original, and none of those names anybody.
  # That of the start counts only within a minute of its time, and any other only for the original's UID.
  - name: signatures
    expression: |-
      variables.written.filter(key, oldObject != null || key == 'by.belay.dev/start' &&
        [timestamp(dyn(object.metadata).creationTimestamp) - timestamp(variables.now[key].split('\n')[1])].all(age,
          age <= duration('1m') && age >= duration('-1m'))
      ).map(key, variables.now[key].split('\n', 3))
  validations:
  - expression: variables.signatures.all(lines, lines[0] == request.userInfo.username)
    messageExpression: >-
      'an annotation under by.belay.dev/ can only have your own name, which is ' + request.userInfo.username +
      '; if it comes from a copy, leave it out'
    reason: Forbidden
  - expression: |-
      variables.signatures.all(lines, size(lines) < 3 || lines[2].split('\n').all(group, group in request.userInfo.groups))
    message: an annotation under by.belay.dev/ can only have your own groups
    reason: Forbidden
---
# RBAC can only grant the patching of a whole AgentTask. The role belay-approver also has the verb "answer", and this
# policy holds whoever has that, and may not create tasks anyway, to the answer and its signature.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: belay-answers-only
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups: [belay.dev]
      apiVersions: ["*"]
      operations: [UPDATE]
      resources: [agenttasks]
      scope: "*"
  matchConditions:
  - name: only-answers
    expression: |-
      !authorizer.requestResource.check('create').allowed() && authorizer.requestResource.check('answer').allowed()
  variables:
  # Each part has its old and new fields, and the names of those that may change.
  - name: parts
    expression: |-
      [[dyn(oldObject.spec), dyn(object.spec), dyn(['answer'])],
       [dyn(oldObject.metadata), dyn(object.metadata), dyn(['annotations', 'generation', 'managedFields'])],
       [dyn(dyn(oldObject.metadata).?annotations.orValue({})), dyn(dyn(object.metadata).?annotations.orValue({})),
        dyn(['by.belay.dev/answer'])]]
  validations:
  - expression: |-
      variables.parts.all(part, [part[0], part[1]].all(fields, fields.all(name,
        name in part[2] || name in part[0] && name in part[1] && part[0][name] == part[1][name])))
    message: the role belay-approver can set spec.answer, and change nothing else
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: belay-names
spec:
  policyName: belay-names
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: belay-answers-only
spec:
  policyName: belay-answers-only
  validationActions: [Deny]
