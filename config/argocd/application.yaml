# Runs the workflows in a folder of your repository.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: agents
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/team/agents.git
    targetRevision: HEAD
    path: workflows
  destination:
    server: https://kubernetes.default.svc
    namespace: agents
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
