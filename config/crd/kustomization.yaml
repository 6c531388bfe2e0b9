apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- bases/belay.dev_agentworkflows.yaml
- bases/belay.dev_agentworkflowtemplates.yaml
- bases/belay.dev_agenttasks.yaml
- bases/belay.dev_backgroundjobs.yaml
- bases/belay.dev_agentmodels.yaml
# Deleting a CRD deletes every object of its kind, so uninstalling leaves them.
labels:
- pairs: {belay.dev/keep: "true"}
commonAnnotations:
  argocd.argoproj.io/sync-options: Delete=false,Prune=false
  kustomize.toolkit.fluxcd.io/prune: disabled
