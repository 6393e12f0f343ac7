# attemptlog's services, for a Kafka and a PostgreSQL that you already have. See docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [init.yaml, writer.yaml, projector.yaml, api.yaml, scheduler.yaml, notifier.yaml]

images:
  - name: attemptlog
    newName: registry.example.com/attemptlog
    newTag: 0.2.0

configMapGenerator:
  - name: attemptlog
    literals:
      - ATTEMPTLOG_KAFKA_BOOTSTRAP_SERVERS=kafka:9092
      - ATTEMPTLOG_REPLICATION=3
      - ATTEMPTLOG_URL=http://attemptlog-api:8080
      - ATTEMPTLOG_LOGS_URL=/logs

labels:
  - pairs:
      app.kubernetes.io/name: attemptlog
    includeSelectors: true

patches:
  - path: every-pod.yaml
    target:
      kind: Deployment|Job
  - path: every-service.yaml
    target:
      kind: Deployment
