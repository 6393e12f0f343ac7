apiVersion: apps/v1
kind: Deployment
metadata:
  name: attemptlog-projector
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: projector}
  template:
    metadata:
      labels: {app.kubernetes.io/component: projector}
    spec:
      containers:
        - name: attemptlog
          image: attemptlog
          args: [serve, projector]
          envFrom:
            - configMapRef: {name: attemptlog}
            - secretRef: {name: attemptlog-database}
            - secretRef: {name: attemptlog-kafka-projector, optional: true}
