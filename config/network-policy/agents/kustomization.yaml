# Use this as a base once for each namespace that has work, and set `namespace` to it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- agent-traffic.yaml
