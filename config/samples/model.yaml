# The model of agents that name none. It needs a Secret:
#   kubectl create secret generic anthropic --from-literal=api-key=YOUR_KEY
#
# The prices are dollars for a million tokens; check them against your provider's. The other samples' budgets need them.
# The budget caps what this namespace spends on the model, and `kubectl belay usage` shows where it went.
apiVersion: belay.dev/v1alpha1
kind: AgentModel
metadata:
  name: default
spec:
  api: Anthropic
  model: claude-sonnet-5-5
  apiKeySecretRef: {name: anthropic, key: api-key}
  pricing: {input: 2, output: 10, cacheRead: 0.20, cacheWrite: 2.50, webSearch: 10}
  budget: {cost: 200, period: Month}
