apiVersion: apps/v1
kind: Deployment
metadata:
  name: attemptlog-api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/component: api}
    spec:
      containers:
        - name: attemptlog
          image: attemptlog
          args: [serve, api]
          envFrom:
            - configMapRef: {name: attemptlog}
            - secretRef: {name: attemptlog-database}
            - secretRef: {name: attemptlog-tokens}
            - secretRef: {name: attemptlog-kafka-api, optional: true}
          lifecycle:
            # Requests keep arriving until every proxy has heard that the pod is leaving.
            preStop:
              exec: {command: [sleep, "5"]}
          volumeMounts:
            - {name: logs, mountPath: /logs}
      volumes:
        - name: logs
          persistentVolumeClaim: {claimName: attemptlog-logs}
---
apiVersion: v1
kind: Service
metadata:
  name: attemptlog-api
spec:
  selector: {app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: attemptlog-logs
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: attemptlog-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: api}
