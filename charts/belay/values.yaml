image: localhost/belay-manager:dev
# Runner Pods use this image unless their agent names one.
runnerImage: localhost/belay-runner:dev
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The namespaces that Belay works in and has rights in. They must exist. Empty means all.
namespaces: []

journal:
  # SQLite keeps the journal on a volume. PostgreSQL takes its URL from the key "url" of the Secret.
  driver: SQLite
  secretName: belay-journal
  # The volume, for SQLite. Uninstalling leaves it in place.
  size: 10Gi
  storageClassName: ""

# The store keeps the workflows' files: in the archive's bucket if there is one, and otherwise with the journal.
store:
  # What each namespace may keep.
  quota: 10Gi
  # What all namespaces together may keep in PostgreSQL. Leave the journal room on the database's disk.
  databaseLimit: 20Gi

workspace:
  # How long after its end a workflow keeps its volume, unless it sets a retention itself, such as 1h or 7d. Its files
  # stay in the store. Empty means for as long as the workflow exists.
  retention: ""

# An optional Secret whose keys become the manager's archive settings.
archiveSecretName: belay-archive

# More than one needs PostgreSQL.
replicas: 1
# A manager that is told to stop first finishes the model calls in flight, so that none is paid for twice.
terminationGracePeriodSeconds: 660

# A node under pressure first evicts the Pods that use more than they request, and an eviction loses the model calls
# in flight. Under heavy load the manager can take 1.5Gi of memory, and 8Gi of ephemeral storage for large bodies.
resources:
  requests: {cpu: 100m, memory: 512Mi, ephemeral-storage: 2Gi}
  limits: {memory: 2Gi}
# More environment variables for the manager, such as HTTPS_PROXY or OTEL_RESOURCE_ATTRIBUTES.
env: []
podAnnotations: {}
# On OpenShift, set runAsUser and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

crds:
  # Helm upgrades the CRDs with the chart. Uninstalling leaves them, and so every workflow, in place.
  install: true

# error, info, or debug, which adds each of the controller's decisions.
logLevel: info
# Go's profiles, on the manager's loopback port 6060. Reach them with kubectl port-forward.
pprof:
  enabled: false

serviceMonitor:
  enabled: false
  labels: {}

# A ConfigMap with the Grafana dashboard, labelled for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

tracing:
  # A collector's OTLP/HTTP address, such as http://collector.monitoring:4318. Empty means no traces.
  endpoint: ""
  # A Secret whose key "headers" is sent with the spans, as in authorization=Bearer%20TOKEN.
  headersSecretName: ""

# Webhooks are served by the Service belay-hooks. An Ingress or an HTTPRoute opens /hooks to senders outside the cluster.
hooks:
  host: ""
  ingress:
    enabled: false
    className: ""
    annotations: {}
    # The Secret with the host's certificate.
    tlsSecretName: ""
  httpRoute:
    enabled: false
    # The Gateways, such as [{name: public, namespace: gateways}].
    parentRefs: []

# The policies that check who signs an answer, and the role belay-approver. Without them nobody's name is recorded, and
# a task with approvers takes no answer.
admissionPolicies:
  enabled: true

notify:
  # The private addresses that a workflow's notify may post to, such as 10.96.0.0/16 for the cluster's Services.
  # Anyone who may edit workflows chooses the URL. Public addresses need no entry.
  allowCIDRs: []

networkPolicy:
  enabled: false
  # Where the API server's connections come from; the plugin reaches the gateway through it. Once this is set,
  # the gateway accepts only those and Belay's Pods.
  apiServerCIDRs: []
  # Only this namespace may read the metrics.
  metricsNamespace: monitoring
  # Who may reach the webhooks, as the peers of a NetworkPolicy: your ingress controller, say. Empty means anyone.
  hooksFrom: []
  # The namespaces in which Belay's Pods may reach only DNS and the gateway. Defaults to `namespaces`.
  agentNamespaces: []
  # More egress rules for those Pods: Git hosts, MCP servers, package registries.
  agentEgress: []
