# Each turn's files are kept in the manager's store, but for those that can be built again.
apiVersion: belay.dev/v1alpha1
kind: AgentWorkflow
metadata:
  name: exclude
spec:
  workspace:
    exclude: [/build, "*.log"]
  agents:
  - name: builder
    command: [sh, -c, "echo hello >source && mkdir -p build && cp -v source build/ | tee build.log"]
  tasks:
  - name: build
