apiVersion: v1
kind: Namespace
metadata:
  name: belay-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
    belay.dev/keep: "true"
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
