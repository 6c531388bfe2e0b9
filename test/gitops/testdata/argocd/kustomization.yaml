namespace: argocd
resources: [argocd-cm.yaml]
components: [../../../../config/argocd]
