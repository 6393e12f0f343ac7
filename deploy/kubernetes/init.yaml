apiVersion: batch/v1
kind: Job
metadata:
  name: attemptlog-init
spec:
  # A Job cannot be changed, so it makes way for the next release's.
  ttlSecondsAfterFinished: 300
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: attemptlog
          image: attemptlog
          args: [init]
          envFrom:
            - configMapRef: {name: attemptlog}
            - secretRef: {name: attemptlog-database}
            - secretRef: {name: attemptlog-kafka-init, optional: true}
