apiVersion: apps/v1
kind: Deployment
metadata:
  name: attemptlog-scheduler
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/component: scheduler}
    spec:
      containers:
        - name: attemptlog
          image: attemptlog
          args: [serve, scheduler]
          envFrom:
            - configMapRef: {name: attemptlog}
            - secretRef: {name: attemptlog-database}
            - secretRef: {name: attemptlog-tokens}
