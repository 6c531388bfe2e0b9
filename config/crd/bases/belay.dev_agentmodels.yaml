---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: agentmodels.belay.dev
spec:
  group: belay.dev
  names:
    categories:
    - belay
    kind: AgentModel
    listKind: AgentModelList
    plural: agentmodels
    shortNames:
    - amodel
    - am
    singular: agentmodel
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.api
      name: API
      type: string
    - jsonPath: .spec.model
      name: Model
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.spent.tokens
      name: Tokens
      type: integer
    - jsonPath: .status.spent.cost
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
        description: |-
          AgentModel is an endpoint with its key, limits and prices. It is an administrator's object: whoever
          can write one can send any Secret of its namespace to any address.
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
            description: spec is the model and how to reach it.
            properties:
              api:
                description: api is the wire format that the provider speaks.
                enum:
                - Anthropic
                - OpenAIResponses
                - OpenAIChat
                type: string
              apiKeySecretRef:
                description: apiKeySecretRef is the provider's key. Only the manager
                  reads it.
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
              baseURL:
                description: |-
                  baseURL is the endpoint, as the provider's SDK takes it: without /v1 for Anthropic, with it for
                  OpenAI. Defaults to Anthropic's or OpenAI's own.
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: must be an http or https URL
                  rule: isURL(self) && url(self).getScheme() in ['http', 'https']
              budget:
                description: |-
                  budget caps what the namespace spends on this model in a day, a week or a month. Once it is spent, work waits
                  for the next period or a larger budget.
                properties:
                  cost:
                    description: cost bounds the cost. The AgentModel must have prices.
                    x-kubernetes-preserve-unknown-fields: true
                  period:
                    description: period is how often the count starts again. Defaults
                      to Month.
                    enum:
                    - Day
                    - Week
                    - Month
                    type: string
                  tokens:
                    description: tokens bounds the sum of input, output and cached
                      tokens.
                    format: int64
                    minimum: 1
                    type: integer
                type: object
              callTimeout:
                description: callTimeout bounds one whole call. Defaults to 1h.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration in d, h, m, s or ms, such as
                    90s or 1h30m
                  rule: self.matches('^([0-9]{1,4}([.][0-9]{1,3})?d)?([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){0,3}$')
                    && self.matches('[1-9]')
              contextWindow:
                description: contextWindow is the model's window in tokens. If set,
                  the loop compacts ahead of it.
                format: int32
                minimum: 256
                type: integer
              fallback:
                description: fallback names the AgentModel that takes over when this
                  one stays busy.
                maxLength: 253
                type: string
              headers:
                description: headers are added to each request.
                items:
                  description: Header is an HTTP header.
                  properties:
                    name:
                      description: name of the header.
                      maxLength: 128
                      pattern: ^[A-Za-z0-9_-]+$
                      type: string
                    secretKeyRef:
                      description: secretKeyRef takes the value from a Secret.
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
              idleTimeout:
                description: |-
                  idleTimeout is how long the provider may send nothing before the call counts as broken.
                  Defaults to 10m.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration in d, h, m, s or ms, such as
                    90s or 1h30m
                  rule: self.matches('^([0-9]{1,4}([.][0-9]{1,3})?d)?([0-9]{1,5}([.][0-9]{1,3})?(ms|s|m|h)){0,3}$')
                    && self.matches('[1-9]')
              limits:
                description: limits are the provider's rate limits, shared by all
                  users of one endpoint, key and model.
                properties:
                  concurrency:
                    description: concurrency is the provider's limit on calls at once.
                    format: int32
                    minimum: 1
                    type: integer
                  requestsPerMinute:
                    description: requestsPerMinute is the provider's limit on calls.
                    format: int32
                    minimum: 1
                    type: integer
                  targetPercent:
                    description: targetPercent is the share of each limit that Belay
                      uses. Defaults to 80.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  tokensPerMinute:
                    description: tokensPerMinute is the provider's limit on tokens.
                    format: int64
                    minimum: 1
                    type: integer
                type: object
              maxOutputTokens:
                description: maxOutputTokens is the most output that the model allows.
                format: int32
                minimum: 16
                type: integer
              model:
                description: model is the provider's name for the model.
                maxLength: 256
                minLength: 1
                type: string
              pricing:
                description: pricing turns tokens into cost.
                properties:
                  cacheRead:
                    description: cacheRead is the price of input read from the prompt
                      cache. Defaults to that of input.
                    x-kubernetes-preserve-unknown-fields: true
                  cacheWrite:
                    description: cacheWrite is the price of input written to the prompt
                      cache. Defaults to that of input.
                    x-kubernetes-preserve-unknown-fields: true
                  input:
                    description: input is the price of uncached input.
                    x-kubernetes-preserve-unknown-fields: true
                  output:
                    description: output is the price of output.
                    x-kubernetes-preserve-unknown-fields: true
                  webSearch:
                    description: webSearch is the price of a thousand of the provider's
                      own web searches, which it bills beside their tokens.
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - input
                - output
                type: object
              requestFields:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: requestFields are set in the body of each request, such
                  as thinking or reasoning.
                maxProperties: 32
                type: object
              textOnly:
                description: |-
                  textOnly keeps images and PDFs from the model, which gets a note instead. Defaults to false: they are sent
                  unless the provider refuses them.
                type: boolean
            required:
            - api
            - model
            type: object
          status:
            default:
              observedGeneration: -1
            description: status says whether the model is usable.
            properties:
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
              reason:
                description: reason is one word for why the object waits or has failed.
                type: string
              spent:
                description: spent is what counts against the budget now. A model
                  without a budget has none.
                properties:
                  cost:
                    description: cost is a decimal number, in the currency of the
                      prices.
                    type: string
                  since:
                    description: since is when the period began.
                    format: date-time
                    type: string
                  tokens:
                    description: tokens is the sum of input, output and cached tokens.
                    format: int64
                    type: integer
                  until:
                    description: until is when the next period begins.
                    format: date-time
                    type: string
                required:
                - since
                - tokens
                - until
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
