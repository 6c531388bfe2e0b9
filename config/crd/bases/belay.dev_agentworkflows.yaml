---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: agentworkflows.belay.dev
spec:
  group: belay.dev
  names:
    categories:
    - belay
    kind: AgentWorkflow
    listKind: AgentWorkflowList
    plural: agentworkflows
    shortNames:
    - awf
    - aw
    singular: agentworkflow
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.tasks
      name: Tasks
      type: string
    - jsonPath: .status.usage.totalTokens
      name: Tokens
      type: integer
    - jsonPath: .status.usage.cost
      name: Cost
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: AgentWorkflow runs a team of agents through a graph of tasks.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec is the agents and their tasks.
            properties:
              agents:
                description: agents do the tasks.
                items:
                  description: NamedAgent is an agent of a workflow.
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      description: annotations are put on the Pod.
                      maxProperties: 32
                      type: object
                    approvers:
                      description: approvers are the only people who may approve the
                        agent's calls and answer its questions.
                      minProperties: 1
                      properties:
                        groups:
                          description: groups admit all of their members.
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: set
                        users:
                          description: users are names as "kubectl auth whoami" prints
                            them.
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: set
                      type: object
                    command:
                      description: command runs this program instead of the built-in
                        loop. It is not run in a shell.
                      items:
                        maxLength: 100000
                        type: string
                      maxItems: 128
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    delegatesTo:
                      description: delegatesTo are the other agents of the workflow
                        for which this one may create tasks.
                      items:
                        description: Name names a task, an agent or an MCP server
                          within its workflow.
                        maxLength: 63
                        pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: set
                    description:
                      description: description says what the agent is for. The agents
                        that may delegate to it are told. Changing it reruns nothing.
                      maxLength: 1024
                      type: string
                    env:
                      description: env are environment variables.
                      items:
                        description: EnvVar is an environment variable.
                        properties:
                          name:
                            description: name of the variable.
                            maxLength: 253
                            minLength: 1
                            type: string
                          value:
                            description: value of the variable, taken literally.
                            x-kubernetes-preserve-unknown-fields: true
                          valueFrom:
                            description: valueFrom takes the value from a Secret or
                              a ConfigMap.
                            properties:
                              configMapKeyRef:
                                description: configMapKeyRef selects a key of a ConfigMap.
                                properties:
                                  key:
                                    description: |-
                                      The key to select from the ConfigMap's Data field.
                                      Keys in the BinaryData field are not currently propagated to container env vars.
                                    type: string
                                  name:
                                    default: ""
                                    description: |-
                                      Name of the referent.
                                      This field is effectively required, but due to backwards compatibility is
                                      allowed to be empty. Instances of this type with an empty value here are
                                      almost certainly wrong.
                                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                    type: string
                                  optional:
                                    description: Specify whether the ConfigMap or
                                      its key must be defined
                                    type: boolean
                                required:
                                - key
                                type: object
                                x-kubernetes-map-type: atomic
                              secretKeyRef:
                                description: secretKeyRef selects a key of a Secret.
                                properties:
                                  key:
                                    description: The key of the secret to select from.  Must
                                      be a valid secret key.
                                    type: string
                                  name:
                                    default: ""
                                    description: |-
                                      Name of the referent.
                                      This field is effectively required, but due to backwards compatibility is
                                      allowed to be empty. Instances of this type with an empty value here are
                                      almost certainly wrong.
                                      More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                    type: string
                                  optional:
                                    description: Specify whether the Secret or its
                                      key must be defined
                                    type: boolean
                                required:
                                - key
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                            x-kubernetes-validations:
                            - message: set either secretKeyRef or configMapKeyRef
                              rule: has(self.secretKeyRef) != has(self.configMapKeyRef)
                        required:
                        - name
                        type: object
                      maxItems: 128
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    envFrom:
                      description: envFrom takes environment variables from whole
                        Secrets and ConfigMaps.
                      items:
                        description: EnvFromSource represents the source of a set
                          of ConfigMaps or Secrets
                        properties:
                          configMapRef:
                            description: The ConfigMap to select from
                            properties:
                              name:
                                default: ""
                                description: |-
                                  Name of the referent.
                                  This field is effectively required, but due to backwards compatibility is
                                  allowed to be empty. Instances of this type with an empty value here are
                                  almost certainly wrong.
                                  More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                type: string
                              optional:
                                description: Specify whether the ConfigMap must be
                                  defined
                                type: boolean
                            type: object
                            x-kubernetes-map-type: atomic
                          prefix:
                            description: |-
                              Optional text to prepend to the name of each environment variable.
                              May consist of any printable ASCII characters except '='.
                            type: string
                          secretRef:
                            description: The Secret to select from
                            properties:
                              name:
                                default: ""
                                description: |-
                                  Name of the referent.
                                  This field is effectively required, but due to backwards compatibility is
                                  allowed to be empty. Instances of this type with an empty value here are
                                  almost certainly wrong.
                                  More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                type: string
                              optional:
                                description: Specify whether the Secret must be defined
                                type: boolean
                            type: object
                            x-kubernetes-map-type: atomic
                        type: object
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                    image:
                      description: |-
                        image is any Linux image; the runner program is brought into it. Defaults to Belay's runner
                        image, which has bash, git, curl and python3.
                      maxLength: 512
                      type: string
                    imagePullSecrets:
                      description: imagePullSecrets are used to pull the image.
                      items:
                        description: |-
                          LocalObjectReference contains enough information to let you locate the
                          referenced object inside the same namespace.
                        properties:
                          name:
                            default: ""
                            description: |-
                              Name of the referent.
                              This field is effectively required, but due to backwards compatibility is
                              allowed to be empty. Instances of this type with an empty value here are
                              almost certainly wrong.
                              More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                            type: string
                        type: object
                        x-kubernetes-map-type: atomic
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: atomic
                    instructions:
                      description: instructions are the agent's system prompt.
                      maxLength: 262144
                      type: string
                    labels:
                      additionalProperties:
                        type: string
                      description: labels are put on the Pod.
                      maxProperties: 32
                      type: object
                    maxBackgroundJobs:
                      description: maxBackgroundJobs is the most background commands
                        that one task runs at once. Defaults to 10.
                      format: int32
                      maximum: 100
                      minimum: 1
                      type: integer
                    maxTurns:
                      description: maxTurns is the most model turns in one attempt.
                        Defaults to 200.
                      format: int32
                      minimum: 1
                      type: integer
                    mcpServers:
                      description: mcpServers supply more tools.
                      items:
                        description: MCPServer is a Model Context Protocol server.
                        properties:
                          command:
                            description: command starts a stdio server in the runner's
                              Pod.
                            items:
                              maxLength: 4096
                              type: string
                            maxItems: 64
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                          headers:
                            description: headers are sent with each request to url.
                            items:
                              description: Header is an HTTP header.
                              properties:
                                name:
                                  description: name of the header.
                                  maxLength: 128
                                  pattern: ^[A-Za-z0-9_-]+$
                                  type: string
                                secretKeyRef:
                                  description: secretKeyRef takes the value from a
                                    Secret.
                                  properties:
                                    key:
                                      description: key within the Secret.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: name of the Secret.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                                value:
                                  description: value of the header.
                                  maxLength: 4096
                                  type: string
                              required:
                              - name
                              type: object
                              x-kubernetes-validations:
                              - message: set either value or secretKeyRef
                                rule: has(self.value) != has(self.secretKeyRef)
                            maxItems: 16
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          name:
                            description: name prefixes the server's tools, as mcp__NAME__TOOL.
                            maxLength: 63
                            pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          tools:
                            description: tools are the server's tools that the agent
                              may use. Defaults to all.
                            items:
                              maxLength: 128
                              type: string
                            maxItems: 128
                            type: array
                            x-kubernetes-list-type: set
                          url:
                            description: url is a streamable HTTP server.
                            maxLength: 2048
                            pattern: ^https?://
                            type: string
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: set either command or url
                          rule: has(self.command) != has(self.url)
                        - message: headers go with url
                          rule: has(self.url) || !has(self.headers)
                      maxItems: 16
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    model:
                      description: model names an AgentModel in this namespace. Defaults
                        to "default".
                      maxLength: 253
                      type: string
                    mounts:
                      description: mounts put Secrets and ConfigMaps in the file system.
                        One that has a SKILL.md is a skill of the agent.
                      items:
                        description: Mount is a Secret or a ConfigMap as a read-only
                          folder.
                        properties:
                          configMap:
                            description: configMap names a ConfigMap.
                            maxLength: 253
                            type: string
                          path:
                            description: path of the folder.
                            maxLength: 1024
                            pattern: ^/[^:]+$
                            type: string
                          secret:
                            description: secret names a Secret.
                            maxLength: 253
                            type: string
                        required:
                        - path
                        type: object
                        x-kubernetes-validations:
                        - message: set either secret or configMap
                          rule: has(self.secret) != has(self.configMap)
                      maxItems: 16
                      type: array
                      x-kubernetes-list-map-keys:
                      - path
                      x-kubernetes-list-type: map
                    name:
                      description: name is what tasks call the agent.
                      maxLength: 63
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    nodeAffinity:
                      description: nodeAffinity steers the Pod to nodes.
                      properties:
                        preferredDuringSchedulingIgnoredDuringExecution:
                          description: |-
                            The scheduler will prefer to schedule pods to nodes that satisfy
                            the affinity expressions specified by this field, but it may choose
                            a node that violates one or more of the expressions. The node that is
                            most preferred is the one with the greatest sum of weights, i.e.
                            for each node that meets all of the scheduling requirements (resource
                            request, requiredDuringScheduling affinity expressions, etc.),
                            compute a sum by iterating through the elements of this field and adding
                            "weight" to the sum if the node matches the corresponding matchExpressions; the
                            node(s) with the highest sum are the most preferred.
                          items:
                            description: |-
                              An empty preferred scheduling term matches all objects with implicit weight 0
                              (i.e. it's a no-op). A null preferred scheduling term matches no objects (i.e. is also a no-op).
                            properties:
                              preference:
                                description: A node selector term, associated with
                                  the corresponding weight.
                                properties:
                                  matchExpressions:
                                    description: A list of node selector requirements
                                      by node's labels.
                                    items:
                                      description: |-
                                        A node selector requirement is a selector that contains values, a key, and an operator
                                        that relates the key and values.
                                      properties:
                                        key:
                                          description: The label key that the selector
                                            applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            Represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                          type: string
                                        values:
                                          description: |-
                                            An array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. If the operator is Gt or Lt, the values
                                            array must have a single element, which will be interpreted as an integer.
                                            This array is replaced during a strategic merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchFields:
                                    description: A list of node selector requirements
                                      by node's fields.
                                    items:
                                      description: |-
                                        A node selector requirement is a selector that contains values, a key, and an operator
                                        that relates the key and values.
                                      properties:
                                        key:
                                          description: The label key that the selector
                                            applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            Represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                          type: string
                                        values:
                                          description: |-
                                            An array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. If the operator is Gt or Lt, the values
                                            array must have a single element, which will be interpreted as an integer.
                                            This array is replaced during a strategic merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                type: object
                                x-kubernetes-map-type: atomic
                              weight:
                                description: Weight associated with matching the corresponding
                                  nodeSelectorTerm, in the range 1-100.
                                format: int32
                                type: integer
                            required:
                            - preference
                            - weight
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        requiredDuringSchedulingIgnoredDuringExecution:
                          description: |-
                            If the affinity requirements specified by this field are not met at
                            scheduling time, the pod will not be scheduled onto the node.
                            If the affinity requirements specified by this field cease to be met
                            at some point during pod execution (e.g. due to an update), the system
                            may or may not try to eventually evict the pod from its node.
                          properties:
                            nodeSelectorTerms:
                              description: Required. A list of node selector terms.
                                The terms are ORed.
                              items:
                                description: |-
                                  A null or empty node selector term matches no objects. The requirements of
                                  them are ANDed.
                                  The TopologySelectorTerm type implements a subset of the NodeSelectorTerm.
                                properties:
                                  matchExpressions:
                                    description: A list of node selector requirements
                                      by node's labels.
                                    items:
                                      description: |-
                                        A node selector requirement is a selector that contains values, a key, and an operator
                                        that relates the key and values.
                                      properties:
                                        key:
                                          description: The label key that the selector
                                            applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            Represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                          type: string
                                        values:
                                          description: |-
                                            An array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. If the operator is Gt or Lt, the values
                                            array must have a single element, which will be interpreted as an integer.
                                            This array is replaced during a strategic merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  matchFields:
                                    description: A list of node selector requirements
                                      by node's fields.
                                    items:
                                      description: |-
                                        A node selector requirement is a selector that contains values, a key, and an operator
                                        that relates the key and values.
                                      properties:
                                        key:
                                          description: The label key that the selector
                                            applies to.
                                          type: string
                                        operator:
                                          description: |-
                                            Represents a key's relationship to a set of values.
                                            Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                          type: string
                                        values:
                                          description: |-
                                            An array of string values. If the operator is In or NotIn,
                                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                            the values array must be empty. If the operator is Gt or Lt, the values
                                            array must have a single element, which will be interpreted as an integer.
                                            This array is replaced during a strategic merge patch.
                                          items:
                                            type: string
                                          type: array
                                          x-kubernetes-list-type: atomic
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    type: array
                                    x-kubernetes-list-type: atomic
                                type: object
                                x-kubernetes-map-type: atomic
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - nodeSelectorTerms
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                    nodeSelector:
                      additionalProperties:
                        type: string
                      description: nodeSelector limits the Pod to nodes with these
                        labels.
                      maxProperties: 32
                      type: object
                    priorityClassName:
                      description: priorityClassName is the Pod's priority.
                      maxLength: 253
                      type: string
                    recovery:
                      description: recovery tunes how the loop recovers from faults.
                      properties:
                        backoff:
                          description: backoff is the first wait between tries, which
                            then doubles. Defaults to 1s.
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a positive duration in d, h, m, s or
                              ms, such as 90s or 1h30m
                            rule: self.matches('^([0-9]{1,4}([.][0-9]{1,3})?d)?([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){0,3}$')
                              && self.matches('[1-9]')
                        continuations:
                          description: continuations is how often cut-off output is
                            continued. Defaults to 3.
                          format: int32
                          maximum: 100
                          minimum: 0
                          type: integer
                        escalatedOutputTokens:
                          description: escalatedOutputTokens is the cap after output
                            was cut off. Defaults to 64000.
                          format: int32
                          minimum: 16
                          type: integer
                        outputTokens:
                          description: outputTokens is the cap on a turn's output.
                            Defaults to 8000.
                          format: int32
                          minimum: 16
                          type: integer
                        tries:
                          description: tries is how often a busy model is called for
                            one turn. Defaults to 10.
                          format: int32
                          maximum: 1000
                          minimum: 1
                          type: integer
                      type: object
                    requireApproval:
                      description: |-
                        requireApproval are the tools whose every call waits for a person: built-in names, and
                        mcp__SERVER__TOOL or mcp__SERVER for MCP tools.
                      items:
                        maxLength: 200
                        type: string
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: set
                    resources:
                      description: resources of the container. Defaults to requests
                        of 10m CPU and 64Mi memory.
                      properties:
                        limits:
                          additionalProperties:
                            description: |-
                              Text is a string. A number, boolean, list or map in its place is taken as its JSON text. In inputs
                              and env, a number with a fraction must be quoted, since YAML reads 3.10 as 3.1.
                            x-kubernetes-preserve-unknown-fields: true
                          description: limits are quantities by resource name.
                          maxProperties: 16
                          type: object
                        requests:
                          additionalProperties:
                            description: |-
                              Text is a string. A number, boolean, list or map in its place is taken as its JSON text. In inputs
                              and env, a number with a fraction must be quoted, since YAML reads 3.10 as 3.1.
                            x-kubernetes-preserve-unknown-fields: true
                          description: requests are quantities by resource name.
                          maxProperties: 16
                          type: object
                      type: object
                    runtimeClassName:
                      description: runtimeClassName selects a sandbox such as gVisor
                        or Kata.
                      maxLength: 253
                      type: string
                    serviceAccountName:
                      description: serviceAccountName is the Pod's identity, for workload
                        identity. No Kubernetes API token is mounted.
                      maxLength: 253
                      type: string
                    tasksPerPod:
                      description: |-
                        tasksPerPod is how many tasks one runner Pod runs at once. Defaults to 1 for agents with
                        Bash, a command or an MCP server's command, or with files in an isolated workspace, else 32.
                      format: int32
                      maximum: 256
                      minimum: 1
                      type: integer
                    tolerations:
                      description: tolerations let the Pod run on tainted nodes.
                      items:
                        description: |-
                          The pod this Toleration is attached to tolerates any taint that matches
                          the triple <key,value,effect> using the matching operator <operator>.
                        properties:
                          effect:
                            description: |-
                              Effect indicates the taint effect to match. Empty means match all taint effects.
                              When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                            type: string
                          key:
                            description: |-
                              Key is the taint key that the toleration applies to. Empty means match all taint keys.
                              If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                            type: string
                          operator:
                            description: |-
                              Operator represents a key's relationship to the value.
                              Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                              Exists is equivalent to wildcard for value, so that a pod can
                              tolerate all taints of a particular category.
                              Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                            type: string
                          tolerationSeconds:
                            description: |-
                              TolerationSeconds represents the period of time the toleration (which must be
                              of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                              it is not set, which means tolerate the taint forever (do not evict). Zero and
                              negative values will be treated as 0 (evict immediately) by the system.
                            format: int64
                            type: integer
                          value:
                            description: |-
                              Value is the taint value the toleration matches to.
                              If the operator is Exists, the value should be empty, otherwise just a regular string.
                            type: string
                        type: object
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                    tools:
                      description: |-
                        tools are the built-in tools that the agent may use. Defaults to none. Bash brings TaskOutput
                        and TaskStop with it, and TaskCreate brings all the task tools.
                      items:
                        description: Tool is a built-in tool.
                        enum:
                        - Bash
                        - Read
                        - Write
                        - Edit
                        - Glob
                        - Grep
                        - WebFetch
                        - WebSearch
                        - TaskCreate
                        - TaskList
                        - TaskGet
                        - TaskUpdate
                        - TaskOutput
                        - TaskStop
                        - AskUser
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: set
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: a command agent runs its own loop, so it takes no tools,
                      mcpServers, requireApproval, delegatesTo, maxTurns or recovery
                    rule: '!has(self.command) || !(has(self.tools) || has(self.mcpServers)
                      || has(self.requireApproval) || has(self.delegatesTo) || has(self.maxTurns)
                      || has(self.recovery))'
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              budget:
                description: budget stops model calls once it is spent. Raising it
                  lets the work go on.
                properties:
                  cost:
                    description: cost bounds usage.cost. Every AgentModel in use must
                      have prices.
                    x-kubernetes-preserve-unknown-fields: true
                  tokens:
                    description: tokens bounds usage.totalTokens.
                    format: int64
                    minimum: 1
                    type: integer
                type: object
              cancel:
                description: cancel ends all work. Unsetting it starts nothing; a
                  retry, a rewind or an edit then does.
                type: boolean
              inputs:
                additionalProperties:
                  description: |-
                    Text is a string. A number, boolean, list or map in its place is taken as its JSON text. In inputs
                    and env, a number with a fraction must be quoted, since YAML reads 3.10 as 3.1.
                  x-kubernetes-preserve-unknown-fields: true
                description: inputs are handed to every agent.
                maxProperties: 256
                type: object
              maxCreatedTasks:
                description: maxCreatedTasks is the most tasks that agents may create.
                  Defaults to 200.
                format: int32
                maximum: 1000
                minimum: 1
                type: integer
              maxTaskDepth:
                description: maxTaskDepth is how deep created tasks may create tasks.
                  Defaults to 5.
                format: int32
                maximum: 20
                minimum: 1
                type: integer
              notify:
                description: notify sends messages when the work ends or needs a person.
                  Changing it reruns nothing.
                items:
                  description: Notify says where a message is sent, and when.
                  properties:
                    format:
                      description: format is Slack or Standard. Defaults to Standard.
                      enum:
                      - Slack
                      - Standard
                      type: string
                    phases:
                      description: |-
                        phases are those that send a message. WaitingInput stands for each question and for a spent budget, even
                        while other tasks run. Defaults to Failed and WaitingInput.
                      items:
                        description: Phase is where an object stands in the state
                          machine.
                        enum:
                        - Pending
                        - Blocked
                        - Running
                        - WaitingInput
                        - Suspended
                        - Completed
                        - Failed
                        - Cancelled
                        - Skipped
                        maxLength: 16
                        type: string
                      maxItems: 4
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                      x-kubernetes-validations:
                      - message: only Completed, Failed, Cancelled and WaitingInput
                          send a message
                        rule: self.all(p, p in ['Completed', 'Failed', 'Cancelled',
                          'WaitingInput'])
                    signingSecretRef:
                      description: signingSecretRef holds a Standard Webhooks secret
                        (whsec_ and base64) to sign with. Defaults to no signature.
                      properties:
                        key:
                          description: key within the Secret.
                          maxLength: 253
                          minLength: 1
                          type: string
                        name:
                          description: name of the Secret.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    urlSecretRef:
                      description: |-
                        urlSecretRef holds the http or https URL that the message is posted to. A private address must be in the
                        installation's notify.allowCIDRs.
                      properties:
                        key:
                          description: key within the Secret.
                          maxLength: 253
                          minLength: 1
                          type: string
                        name:
                          description: name of the Secret.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - key
                      - name
                      type: object
                  required:
                  - urlSecretRef
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-type: atomic
              parallelism:
                description: parallelism is the most tasks that run at once. Defaults
                  to 10.
                format: int32
                maximum: 1000
                minimum: 1
                type: integer
              suspend:
                description: suspend stops all work, running tools and background
                  jobs included, until it is unset.
                type: boolean
              tasks:
                description: tasks are the work.
                items:
                  description: WorkflowTask is a task of a workflow. Each round of
                    it is an AgentTask.
                  properties:
                    activeForm:
                      description: activeForm is shown instead of the subject while
                        the task runs, such as "Running the tests".
                      maxLength: 256
                      type: string
                    agent:
                      description: agent does the task. It may be left out if the
                        workflow has one agent.
                      maxLength: 63
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    approvers:
                      description: |-
                        approvers are the only people who may answer the task, or the questions of its agent and of the tasks
                        that it creates. Defaults to anyone who may patch its AgentTask.
                      minProperties: 1
                      properties:
                        groups:
                          description: groups admit all of their members.
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: set
                        users:
                          description: users are names as "kubectl auth whoami" prints
                            them.
                          items:
                            maxLength: 512
                            minLength: 1
                            type: string
                          maxItems: 64
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: set
                      type: object
                    blockedBy:
                      description: blockedBy are the tasks that must end first. Their
                        outputs are handed to the agent.
                      items:
                        description: Name names a task, an agent or an MCP server
                          within its workflow.
                        maxLength: 63
                        pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 1000
                      type: array
                      x-kubernetes-list-type: set
                    description:
                      description: |-
                        description is the task's prompt, or the question put to a person. It is never a template.
                        Only a push, or a task of a command agent, may leave it out.
                      maxLength: 262144
                      minLength: 1
                      type: string
                    finally:
                      description: |-
                        finally makes the task run after all others have stopped, however the workflow ends. Its timeout
                        defaults to 10m.
                      type: boolean
                    forEach:
                      description: |-
                        forEach makes one task for each item of a list. outcomes, outputSchema, timeout and retries then
                        apply to each item.
                      properties:
                        input:
                          description: input is the name of the input that holds the
                            list.
                          maxLength: 253
                          minLength: 1
                          type: string
                        maxFailures:
                          description: maxFailures is how many items may fail without
                            failing the task. Defaults to 0.
                          format: int32
                          maximum: 1000
                          minimum: 0
                          type: integer
                        parallelism:
                          description: |-
                            parallelism is the most items that are under way at once. Defaults to the workflow's parallelism,
                            which also bounds it.
                          format: int32
                          maximum: 1000
                          minimum: 1
                          type: integer
                        path:
                          description: path is a JSON Pointer to the list, such as
                            /issues. Defaults to the whole output or input.
                          maxLength: 256
                          pattern: ^(/([^~/]|~[01])*)*$
                          type: string
                        task:
                          description: task is the blocker whose output holds the
                            list.
                          maxLength: 63
                          pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: set either task or input
                        rule: has(self.task) != has(self.input)
                    human:
                      description: human makes this a task for a person, who sets
                        spec.answer on its AgentTask.
                      type: boolean
                    name:
                      description: name is what other tasks and transitions call the
                        task.
                      maxLength: 63
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    onDemand:
                      description: onDemand makes the task run only when a transition
                        leads to it.
                      type: boolean
                    outcomeDescriptions:
                      additionalProperties:
                        description: OutcomeDescription says when to pick an outcome.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      description: outcomeDescriptions tell the model what its outcomes
                        mean, by their names.
                      maxProperties: 32
                      type: object
                    outcomes:
                      description: |-
                        outcomes are the results that the agent or person picks from. The first lets dependents start.
                        Defaults to approved and rejected for a human task, else to none.
                      items:
                        maxLength: 63
                        pattern: ^\S(.*\S)?$
                        type: string
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: set
                    outputSchema:
                      description: outputSchema is a JSON Schema that the output must
                        meet.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    push:
                      description: push makes this a task that delivers the workspace's
                        files to its Git repository. Only a workflow has such tasks.
                      properties:
                        allowCIChanges:
                          description: allowCIChanges lets the push change files that
                            define CI jobs, which run with the repository's secrets.
                          type: boolean
                        branch:
                          description: branch is created or updated. Defaults to belay/
                            and the workflow's name.
                          maxLength: 255
                          minLength: 1
                          type: string
                        pullRequest:
                          description: |-
                            pullRequest is opened for the branch, unless one is open. The task's subject is its title, and the task's
                            description its text.
                          properties:
                            apiURL:
                              description: |-
                                apiURL is the root of the forge's REST API, such as https://example.com/gitlab/api/v4. Defaults to the usual
                                place on the repository's host.
                              maxLength: 2048
                              pattern: ^https?://[^/@?#\s]+(/[^?#\s]*)?$
                              type: string
                            base:
                              description: base is the branch to merge into. Defaults
                                to the one that was cloned, or else to the default
                                branch.
                              maxLength: 255
                              minLength: 1
                              type: string
                            draft:
                              description: draft opens it as a draft.
                              type: boolean
                            forge:
                              description: forge is the kind of server that has the
                                repository.
                              enum:
                              - GitHub
                              - GitLab
                              type: string
                          required:
                          - forge
                          type: object
                        squash:
                          description: squash pushes one commit in place of those
                            that agents have made.
                          type: boolean
                      type: object
                    retries:
                      description: retries is how often a failed or timed-out task
                        starts again. Defaults to 0.
                      format: int32
                      maximum: 100
                      minimum: 0
                      type: integer
                    retryBackoff:
                      description: retryBackoff is the wait before the first retry,
                        which then doubles up to 10m. Defaults to 2s.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a positive duration in d, h, m, s or ms,
                          such as 90s or 1h30m
                        rule: self.matches('^([0-9]{1,4}([.][0-9]{1,3})?d)?([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){0,3}$')
                          && self.matches('[1-9]')
                    subject:
                      description: subject is a short title.
                      maxLength: 256
                      type: string
                    timeout:
                      description: |-
                        timeout bounds each attempt, not counting time spent waiting for a person, suspended or queued
                        for the rate limit. Defaults to 1h. On a human task it bounds the wait, and defaults to none.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a positive duration in d, h, m, s or ms,
                          such as 90s or 1h30m
                        rule: self.matches('^([0-9]{1,4}([.][0-9]{1,3})?d)?([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){0,3}$')
                          && self.matches('[1-9]')
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: a human task has no agent
                    rule: '!(has(self.agent) && has(self.human) && self.human)'
                  - message: a human task takes no outputSchema or retries
                    rule: '!(has(self.human) && self.human) || !(has(self.outputSchema)
                      || has(self.retries))'
                maxItems: 1000
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              timeout:
                description: timeout bounds the time that the workflow spends Pending
                  or Running. Defaults to none.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration in d, h, m, s or ms, such as
                    90s or 1h30m
                  rule: self.matches('^([0-9]{1,4}([.][0-9]{1,3})?d)?([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){0,3}$')
                    && self.matches('[1-9]')
              transitions:
                description: transitions are the exceptions to the order that blockedBy
                  gives.
                items:
                  description: Transition replaces what normally follows a task's
                    end.
                  properties:
                    end:
                      description: end ends the workflow, as Completed or Failed.
                      enum:
                      - Completed
                      - Failed
                      type: string
                    event:
                      description: event is one of the task's outcomes, done, failed
                        or timeout.
                      maxLength: 63
                      minLength: 1
                      type: string
                    from:
                      description: from is a task, or "*" for any task that no other
                        row names for this event.
                      maxLength: 63
                      minLength: 1
                      type: string
                    limit:
                      description: limit is how often this row may lead to its task
                        before the workflow fails. Defaults to 3.
                      format: int32
                      maximum: 1000
                      minimum: 1
                      type: integer
                    to:
                      description: to is the task that runs next, with everything
                        downstream of it.
                      maxLength: 63
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - event
                  - from
                  type: object
                  x-kubernetes-validations:
                  - message: set either to or end
                    rule: has(self.to) != has(self.end)
                  - message: limit goes with to
                    rule: has(self.to) || !has(self.limit)
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - from
                - event
                x-kubernetes-list-type: map
              untrustedInputs:
                description: untrustedInputs names the inputs that a stranger may
                  have written, such as those from a webhook.
                items:
                  maxLength: 253
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: set
              workspace:
                description: workspace is the files at /workspace. There is one if
                  any agent has file tools, Bash or a command.
                properties:
                  accessMode:
                    description: accessMode of the volume. Defaults to ReadWriteOnce,
                      which keeps its Pods on one node.
                    enum:
                    - ReadWriteOnce
                    - ReadWriteMany
                    type: string
                  checkpoints:
                    description: checkpoints keeps the files of each turn in the manager's
                      store. Defaults to true.
                    type: boolean
                  claimName:
                    description: claimName uses an existing PersistentVolumeClaim,
                      which Belay never deletes and never checkpoints.
                    maxLength: 253
                    type: string
                  exclude:
                    description: |-
                      exclude leaves paths out of checkpoints, by patterns as in a .gitignore, such as node_modules, /build or *.log.
                      Those paths exist only on the volume, or with isolated only in the Pod that wrote them.
                    items:
                      maxLength: 255
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  files:
                    description: |-
                      files is set by `kubectl belay run --file`, to the id of the files that it sends to the manager's store. They are
                      put into the workspace after the clone, and before the first task.
                    maxLength: 69
                    pattern: ^tree:[0-9a-f]{64}$
                    type: string
                  git:
                    description: git is cloned into the workspace once, before the
                      first task.
                    properties:
                      depth:
                        description: depth is how many commits of history are fetched,
                          in submodules too. Defaults to all.
                        format: int32
                        minimum: 1
                        type: integer
                      lfs:
                        description: lfs says whether files in Git LFS are fetched,
                          or left as pointers. Defaults to true.
                        type: boolean
                      revision:
                        description: revision is a branch, tag or commit. Defaults
                          to the default branch.
                        maxLength: 255
                        type: string
                      revisionInput:
                        description: revisionInput names an input that holds the revision.
                        maxLength: 253
                        type: string
                      secretRef:
                        description: |-
                          secretRef names a Secret with username and password, or with ssh-privatekey and known_hosts.
                          Only the Pods that clone and push see it, and they show it only to the host of url.
                        properties:
                          name:
                            default: ""
                            description: |-
                              Name of the referent.
                              This field is effectively required, but due to backwards compatibility is
                              allowed to be empty. Instances of this type with an empty value here are
                              almost certainly wrong.
                              More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                            type: string
                        type: object
                        x-kubernetes-map-type: atomic
                      submodules:
                        description: submodules says whether they are cloned too,
                          with their own. Defaults to true.
                        type: boolean
                      url:
                        description: url of the repository, over https, http, ssh
                          or git.
                        maxLength: 2048
                        minLength: 1
                        type: string
                        x-kubernetes-validations:
                        - message: agents could read a credential in the URL; put
                            it in secretRef
                          rule: '!self.matches(''^https?://[^/]*@'')'
                    required:
                    - url
                    type: object
                    x-kubernetes-validations:
                    - message: set either revision or revisionInput
                      rule: '!(has(self.revision) && has(self.revisionInput))'
                  isolated:
                    description: |-
                      isolated gives each task a copy of the files in its own Pod, on any node, and merges its changes when it
                      completes. There is no volume. It cannot be changed later. Defaults to false.
                    type: boolean
                  retention:
                    description: |-
                      retention is how long the volume is kept after the work has ended. A retry, an edit or a
                      rewind then gets a new one, with the files from the store. Defaults to the installation's setting,
                      and without one to as long as the object exists.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration in d, h, m, s or ms, such
                        as 90s or 1h30m
                      rule: self.matches('^([0-9]{1,4}([.][0-9]{1,3})?d)?([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){0,3}$')
                        && self.matches('[1-9]')
                  size:
                    description: size of the volume. Defaults to 10Gi.
                    maxLength: 32
                    type: string
                  storageClassName:
                    description: storageClassName of the volume. Defaults to the cluster's
                      default.
                    maxLength: 253
                    type: string
                type: object
                x-kubernetes-validations:
                - message: 'an isolated workspace has no volume, and takes no claimName,
                    size, storageClassName, accessMode, retention or checkpoints:
                    false'
                  rule: '!(has(self.isolated) && self.isolated) || !(has(self.claimName)
                    || has(self.size) || has(self.storageClassName) || has(self.accessMode)
                    || has(self.retention) || has(self.checkpoints) && !self.checkpoints)'
                - message: an existing claim takes no size, storageClassName, accessMode,
                    retention or checkpoints
                  rule: '!has(self.claimName) || !(has(self.storageClassName) || has(self.accessMode)
                    || has(self.retention) || has(self.size) || has(self.checkpoints))'
                - message: 'exclude needs checkpoints, and there are none with claimName
                    or checkpoints: false'
                  rule: '!has(self.exclude) || !has(self.claimName) && (!has(self.checkpoints)
                    || self.checkpoints)'
            required:
            - tasks
            type: object
            x-kubernetes-validations:
            - message: workspace.isolated cannot be changed; apply the spec under
                a new name
              rule: self.?workspace.?isolated.orValue(false) == oldSelf.?workspace.?isolated.orValue(false)
            - fieldPath: .tasks
              message: a task lacks its description, which only a command can do without
              rule: self.tasks.all(t, has(t.description) || has(t.push)) || has(self.agents)
                && self.agents.exists(a, has(a.command))
          status:
            default:
              observedGeneration: -1
              phase: Pending
            description: status sums up the tasks.
            properties:
              completionTime:
                description: completionTime is when the work ended.
                format: date-time
                type: string
              conditions:
                description: conditions are Ready, Reconciling and Stalled, as kstatus
                  reads them.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              message:
                description: message says why the object waits or has failed.
                type: string
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              phase:
                description: phase is where the object stands in the state machine.
                enum:
                - Pending
                - Blocked
                - Running
                - WaitingInput
                - Suspended
                - Completed
                - Failed
                - Cancelled
                - Skipped
                type: string
              reason:
                description: reason is one word for why the object waits or has failed.
                type: string
              request:
                description: request acknowledges the belay.dev/request annotation.
                properties:
                  by:
                    description: by is who has asked. It is empty if that is not known.
                    type: string
                  id:
                    description: id of the request.
                    type: string
                  refusal:
                    description: refusal says why the request was not carried out.
                      It is empty if it was.
                    type: string
                required:
                - id
                type: object
              startTime:
                description: startTime is when the work first started.
                format: date-time
                type: string
              startedBy:
                description: startedBy is who has started the work. It is empty if
                  that is not known.
                type: string
              tasks:
                description: tasks is the number of current tasks that completed or
                  were skipped, out of all, such as "3/7".
                type: string
              tells:
                description: tells acknowledges the last 32 belay.dev/tell annotations,
                  in order.
                items:
                  description: TellStatus acknowledges a belay.dev/tell annotation.
                  properties:
                    by:
                      description: by is who has sent it. It is empty if that is not
                        known.
                      type: string
                    number:
                      description: number is that of the annotation.
                      format: int32
                      type: integer
                    refusal:
                      description: refusal says why it was not passed on. It is empty
                        if it was.
                      type: string
                    task:
                      description: task is the one that was told.
                      type: string
                  required:
                  - number
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              usage:
                description: usage is what all model calls have used, in abandoned
                  rounds too.
                properties:
                  cacheReadTokens:
                    description: cacheReadTokens were read from the prompt cache.
                    format: int64
                    type: integer
                  cacheWriteTokens:
                    description: cacheWriteTokens were written to the prompt cache.
                    format: int64
                    type: integer
                  calls:
                    description: calls is the number of calls that reached the provider.
                    format: int64
                    type: integer
                  cost:
                    description: cost is a decimal number, in the currency of the
                      AgentModel's prices.
                    type: string
                  inputTokens:
                    description: inputTokens were neither read from the prompt cache
                      nor written to it.
                    format: int64
                    type: integer
                  outputTokens:
                    description: outputTokens include reasoning.
                    format: int64
                    type: integer
                  queued:
                    description: |-
                      queued is the time that calls have waited for the shared rate limit, or for what other calls have reserved of a
                      budget.
                    type: string
                  totalTokens:
                    description: totalTokens is the sum of the four counts. A token
                      budget is held against it.
                    format: int64
                    type: integer
                type: object
              workspace:
                description: workspace names the PersistentVolumeClaim with the workflow's
                  files.
                type: string
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .status.phase
    served: true
    storage: true
    subresources:
      status: {}
