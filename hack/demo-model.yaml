# The demo's scripted model, and the AgentModel that leads to it.
apiVersion: v1
kind: Pod
metadata:
  name: model
  labels: {app: model}
spec:
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
  - name: model
    image: localhost/scripted-model:dev
    args: [-listen, ":8080", -script, /script.yaml]
    securityContext:
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata: {name: model}
spec:
  selector: {app: model}
  ports: [{port: 8080}]
---
apiVersion: v1
kind: Secret
metadata: {name: model}
stringData: {api-key: demo-key}
---
apiVersion: belay.dev/v1alpha1
kind: AgentModel
metadata: {name: default}
spec:
  api: Anthropic
  model: scripted
  pricing: {input: 2, output: 10}
  baseURL: http://model.belay-demo.svc:8080
  apiKeySecretRef: {name: model, key: api-key}
  pricing: {input: 3, output: 15}
