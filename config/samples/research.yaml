# One agent reads a PDF or a picture, and another checks it against the web.
#
#   kubectl belay run -f config/samples/research.yaml --file invoice.pdf
#
# WebSearch needs a model on the Anthropic or the OpenAIResponses API.
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata:
  name: research
spec:
  budget: {cost: 2}
  agents:
  - name: reader
    tools: [Read, Glob]
  - name: researcher
    instructions: You check facts on the web. Give the address of a source for each.
    tools: [WebSearch]
  tasks:
  - name: read
    agent: reader
    description: Read the invoice in the workspace, and list each product with its price.
  - name: check
    agent: researcher
    description: Compare each price with the maker's list price.
    blockedBy: [read]
