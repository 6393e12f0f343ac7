apiVersion: apps/v1
kind: Deployment
metadata:
  name: attemptlog-writer
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: writer}
  template:
    metadata:
      labels: {app.kubernetes.io/component: writer}
    spec:
      containers:
        - name: attemptlog
          image: attemptlog
          args: [serve, writer]
          envFrom:
            - configMapRef: {name: attemptlog}
            - secretRef: {name: attemptlog-kafka-writer, optional: true}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: attemptlog-writer
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: writer}
