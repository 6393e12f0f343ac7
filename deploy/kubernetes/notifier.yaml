apiVersion: apps/v1
kind: Deployment
metadata:
  name: attemptlog-notifier
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: notifier}
  template:
    metadata:
      labels: {app.kubernetes.io/component: notifier}
    spec:
      containers:
        - name: attemptlog
          image: attemptlog
          args: [serve, notifier]
          envFrom:
            - configMapRef: {name: attemptlog}
            - secretRef: {name: attemptlog-webhooks, optional: true}
            - secretRef: {name: attemptlog-kafka-notifier, optional: true}
