groups:
  - name: attemptlog
    rules:
      - alert: AttemptlogNotScraped
        expr: absent(attemptlog_log_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No API or projector is being scraped, so the other alerts cannot fire.

      - alert: AttemptlogLogUnreachable
        expr: attemptlog_log_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read the log. Check Kafka."

      - alert: AttemptlogDatabaseUnreachable
        expr: attemptlog_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read the tables. Commands are decided, but nothing is scheduled."

      - alert: AttemptlogPartitionStalled
        expr: max by (partition, cause) (attemptlog_partition_stalled{cause!="open_transaction"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Partition {{ $labels.partition }} is stalled ({{ $labels.cause }}). Run `attemptlog status`."

      - alert: AttemptlogOpenTransaction
        expr: max by (partition, producer) (attemptlog_open_transaction) == 1
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: >-
            An open transaction of producer {{ $labels.producer }} holds up partition {{ $labels.partition }}.
            See docs/kafka.md.

      - alert: AttemptlogPartitionHalted
        expr: max by (service, partition) (attemptlog_partition_halted) == 1
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.service }} has halted partition {{ $labels.partition }}. See docs/operations.md."

      - alert: AttemptlogWriterDiskFailing
        expr: max by (instance) (attemptlog_writer_disk_failing) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The disk of the writer {{ $labels.instance }} is full or failing, so its partitions wait."

      - alert: AttemptlogWritersStopped
        expr: max(attemptlog_writer_lag) > 0 unless sum(rate(attemptlog_decisions_total[2m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Commands are waiting and no writer decides any.

      - alert: AttemptlogWriterBehind
        expr: max by (partition) (attemptlog_writer_lag) > 500
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Partition {{ $labels.partition }} has {{ $value }} undecided commands. Run `attemptlog status`."

      - alert: AttemptlogProjectorBehind
        expr: max by (partition) (attemptlog_projector_lag) > 5000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The tables are {{ $value }} decisions behind in partition {{ $labels.partition }}."

      - alert: AttemptlogSlowDecisions
        expr: histogram_quantile(0.99, sum by (le) (rate(attemptlog_decision_latency_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Decisions take so long that workers' requests are close to timing out.

      - alert: AttemptlogMalformedCommands
        expr: sum(rate(attemptlog_decisions_total{reason=~"invalid|id_conflict"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A publisher keeps sending malformed commands or reusing command ids.

      - alert: AttemptlogTaskStuckRestarting
        # Twice the default heartbeat timeout.
        expr: max(attemptlog_restarting_longest_seconds) > 600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A cleared task's worker does not stop. Run `attemptlog list --state restarting`.

      - alert: AttemptlogBacklogGrowing
        expr: >-
          max by (queue) (attemptlog_queue_backlog) > max by (queue) (attemptlog_queue_backlog offset 5m)
          and max by (queue) (attemptlog_queue_longest_wait_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The queue {{ $labels.queue }} keeps growing, and has {{ $value }} tasks waiting. Add workers."

      - alert: AttemptlogQueueWithoutWorker
        expr: >-
          max by (queue) (attemptlog_queue_longest_wait_seconds) > 120
          and max by (queue) (attemptlog_queue_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Tasks wait in the queue {{ $labels.queue }}, and no worker takes from it. Run `attemptlog workers`."

      - alert: AttemptlogNotifierStopped
        # Silent where no notifier has run for a day.
        expr: >-
          max by (partition) (max_over_time(attemptlog_notifier_ready[1d]))
          unless max by (partition) (attemptlog_notifier_ready) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No notifier publishes the events of partition {{ $labels.partition }}, so no webhook gets them."

      - alert: AttemptlogWebhookBehind
        expr: >-
          sum by (webhook) (max by (webhook, partition) (attemptlog_webhook_backlog)) > 0
          and max by (webhook) (attemptlog_webhook_delay_seconds) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The webhook {{ $labels.webhook }} is {{ $value }} events behind. The notifier's log says why."
