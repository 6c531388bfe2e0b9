{{- $sqlite := eq .Values.journal.driver "SQLite" }}
{{- if and $sqlite (gt (int .Values.replicas) 1) }}
{{- fail "replicas is above 1, but only one manager can open a SQLite journal; set journal.driver to PostgreSQL" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "belay.metadata" (list $ "belay-manager") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $sqlite }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "belay.managerLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "belay.managerLabels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: belay-manager
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if gt (int .Values.replicas) 1 }}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            {{- include "belay.managerLabels" . | nindent 12 }}
      {{- end }}
      containers:
      - name: manager
        image: {{ quote .Values.image }}
        imagePullPolicy: {{ .Values.imagePullPolicy }}
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: POD_NAME
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: BELAY_MEMORY_LIMIT
          valueFrom:
            resourceFieldRef: {resource: limits.memory, divisor: "1"}
        - name: BELAY_RUNNER_IMAGE
          value: {{ quote .Values.runnerImage }}
        {{- with .Values.namespaces }}
        - name: BELAY_NAMESPACES
          value: {{ join "," . | quote }}
        {{- end }}
        - name: BELAY_JOURNAL_URL
          valueFrom:
            secretKeyRef: {name: {{ quote .Values.journal.secretName }}, key: url, optional: {{ $sqlite }}}
        {{- /* Defaults are left out, so that kubectl set env and helm upgrade --reuse-values both work. */}}
        {{- if ne (.Values.logLevel | default "info") "info" }}
        - name: BELAY_LOG_LEVEL
          value: {{ .Values.logLevel }}
        {{- end }}
        {{- if ne ((.Values.store).quota | default "10Gi") "10Gi" }}
        - name: BELAY_STORE_QUOTA
          value: {{ quote .Values.store.quota }}
        {{- end }}
        {{- if ne ((.Values.store).databaseLimit | default "20Gi") "20Gi" }}
        - name: BELAY_STORE_DATABASE_LIMIT
          value: {{ quote .Values.store.databaseLimit }}
        {{- end }}
        {{- with (.Values.workspace).retention }}
        - name: BELAY_WORKSPACE_RETENTION
          value: {{ quote . }}
        {{- end }}
        {{- if (.Values.pprof).enabled }}
        - name: BELAY_PPROF
          value: "true"
        {{- end }}
        {{- with (.Values.notify).allowCIDRs }}
        - name: BELAY_NOTIFY_ALLOW_CIDRS
          value: {{ join "," . | quote }}
        {{- end }}
        {{- with .Values.tracing.endpoint }}
        - name: OTEL_EXPORTER_OTLP_ENDPOINT
          value: {{ quote . }}
        {{- end }}
        {{- with .Values.tracing.headersSecretName }}
        - name: OTEL_EXPORTER_OTLP_HEADERS
          valueFrom:
            secretKeyRef: {name: {{ quote . }}, key: headers}
        {{- end }}
        {{- with .Values.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        envFrom:
        - secretRef: {name: {{ quote .Values.archiveSecretName }}, optional: true}
        ports:
        - {name: gateway, containerPort: 8443}
        - {name: hooks, containerPort: 8082}
        - {name: metrics, containerPort: 8080}
        - {name: health, containerPort: 8081}
        {{- if not $sqlite }}
        # GitHub sends a delivery only once, so a manager goes on taking them until its Service has let it go.
        lifecycle:
          preStop:
            sleep: {seconds: 3}
        {{- end }}
        # Runners wait while no manager is ready, so readiness is noticed quickly and given up slowly.
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 5
        # A kill loses the model calls in flight, so liveness is patient.
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          periodSeconds: 20
          timeoutSeconds: 10
          failureThreshold: 6
        resources:
          {{- toYaml .Values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $sqlite }}
        - {name: journal, mountPath: /var/lib/belay}
        {{- end }}
      volumes:
      - name: tmp
        emptyDir: {}
      {{- if $sqlite }}
      - name: journal
        persistentVolumeClaim: {claimName: belay-journal}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "belay.metadata" (list $ "belay-journal") | nindent 2 }}
    belay.dev/keep: "true"
  annotations:
    {{- include "belay.keep" . | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.journal.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.journal.size }}}
      {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "belay.metadata" (list $ "belay-manager") | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "belay.managerLabels" . | nindent 6 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "belay.metadata" (list $ "belay-gateway") | nindent 2 }}
spec:
  selector:
    {{- include "belay.managerLabels" . | nindent 4 }}
  ports:
  - {name: https, port: 443, targetPort: gateway}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "belay.metadata" (list $ "belay-hooks") | nindent 2 }}
spec:
  selector:
    {{- include "belay.managerLabels" . | nindent 4 }}
  ports:
  - {name: http, port: 80, targetPort: hooks}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "belay.metadata" (list $ "belay-metrics") | nindent 2 }}
spec:
  selector:
    {{- include "belay.managerLabels" . | nindent 4 }}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
