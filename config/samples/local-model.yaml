# A workflow on a model that llama-server serves, with no key. `make demo-local` runs it on a very small one.
# A script saves a random length, so the result is right only if the reader calls Read and hands on what it saw.
apiVersion: belay.dev/v1alpha1
kind: AgentModel
metadata:
  name: local
spec:
  api: OpenAIChat
  model: SmolLM2-135M-Instruct
  # This is the machine of the local cluster. Elsewhere, put the address at which the manager reaches your server.
  baseURL: http://10.99.0.1:8081/v1
  contextWindow: 2048
  maxOutputTokens: 256
---
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata:
  name: rope
spec:
  agents:
  - name: script
    command:
    - bash
    - -c
    - echo "The rope is $(shuf -n 1 -e 30 40 50 60 70 80) metres long." >notes.txt && echo Measured.
  - name: reader
    model: local
    tools: [Read]
    maxTurns: 5
  - name: extractor
    model: local
    maxTurns: 5
  tasks:
  - name: measure
    agent: script
    description: Measure the rope.
  - name: read
    agent: reader
    description: Read the file notes.txt.
    blockedBy: [measure]
  - name: extract
    agent: extractor
    description: How many metres long is the rope?
    blockedBy: [read]
    outputSchema:
      type: object
      properties:
        metres: {type: integer}
      required: [metres]
