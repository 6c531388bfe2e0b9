# Generated from charts/belay/templates/manager.yaml by make generate. DO NOT EDIT.
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: belay-journal
  namespace: belay-system
  labels:
    app.kubernetes.io/name: belay
    belay.dev/keep: "true"
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: belay-gateway
  namespace: belay-system
  labels:
    app.kubernetes.io/name: belay
spec:
  selector:
    app.kubernetes.io/name: belay
    app.kubernetes.io/component: manager
  ports:
  - {name: https, port: 443, targetPort: gateway}
---
apiVersion: v1
kind: Service
metadata:
  name: belay-hooks
  namespace: belay-system
  labels:
    app.kubernetes.io/name: belay
spec:
  selector:
    app.kubernetes.io/name: belay
    app.kubernetes.io/component: manager
  ports:
  - {name: http, port: 80, targetPort: hooks}
---
apiVersion: v1
kind: Service
metadata:
  name: belay-metrics
  namespace: belay-system
  labels:
    app.kubernetes.io/name: belay
spec:
  selector:
    app.kubernetes.io/name: belay
    app.kubernetes.io/component: manager
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: belay-manager
  namespace: belay-system
  labels:
    app.kubernetes.io/name: belay
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: belay
      app.kubernetes.io/component: manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: belay
        app.kubernetes.io/component: manager
    spec:
      serviceAccountName: belay-manager
      enableServiceLinks: false
      terminationGracePeriodSeconds: 660
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: manager
        image: "localhost/belay-manager:dev"
        imagePullPolicy: IfNotPresent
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
          value: "localhost/belay-runner:dev"
        - name: BELAY_JOURNAL_URL
          valueFrom:
            secretKeyRef: {name: "belay-journal", key: url, optional: true}
        envFrom:
        - secretRef: {name: "belay-archive", optional: true}
        ports:
        - {name: gateway, containerPort: 8443}
        - {name: hooks, containerPort: 8082}
        - {name: metrics, containerPort: 8080}
        - {name: health, containerPort: 8081}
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
          limits:
            memory: 2Gi
          requests:
            cpu: 100m
            ephemeral-storage: 2Gi
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: journal, mountPath: /var/lib/belay}
      volumes:
      - name: tmp
        emptyDir: {}
      - name: journal
        persistentVolumeClaim: {claimName: belay-journal}
