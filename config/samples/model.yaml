# The model of agents that name none. It needs a Secret:
#   kubectl create secret generic anthropic --from-literal=api-key=YOUR_KEY
apiVersion: belay.dev/v1alpha1
kind: AgentModel
metadata:
  name: default
spec:
  api: Anthropic
  model: claude-sonnet-5-5
  apiKeySecretRef: {name: anthropic, key: api-key}
