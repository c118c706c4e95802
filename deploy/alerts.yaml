# Prometheus alert rules for one namespace. The thresholds are a start: fit them to your traffic.
groups:
  - name: jitney
    rules:
      - alert: JitneyHasNoSupervisor
        expr: absent(jitney_partitions > 0)
        for: 2m
        labels: { severity: page }
        annotations:
          summary: No supervisor owns a partition, so no task is read. Run `jitney doctor`.
      - alert: JitneyTasksFail
        expr: sum(rate(jitney_tasks_total{outcome=~"failed|refused"}[10m])) / sum(rate(jitney_tasks_total[10m])) > 0.05
        for: 10m
        labels: { severity: page }
        annotations:
          summary: Over 5% of tasks fail. `jitney report --since 1h` groups them by cause.
      - alert: JitneySkillHasNoWorker
        expr: sum by (skill) (jitney_waiting_steps) > 0 and sum by (skill) (jitney_running_steps) == 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Steps wait for {{ $labels.skill }}, and none runs. See `jitney workers`.
      - alert: JitneyQueueGrows
        expr: sum by (skill) (jitney_waiting_steps) > 100 and sum by (skill) (deriv(jitney_waiting_steps[10m])) > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: Workers with {{ $labels.skill }} do not keep up.
      - alert: JitneyTasksAreSlow
        expr: histogram_quantile(0.95, sum by (le, playbook) (rate(jitney_task_seconds_bucket[10m]))) > 60
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: The slowest 5% of {{ $labels.playbook }} take over a minute.
      - alert: JitneyBreakerIsOpen
        expr: max by (tool) (jitney_tool_breaker_open) == 1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Tool {{ $labels.tool }} keeps failing. See `jitney tools`.
      - alert: JitneyIsDegraded
        expr: max by (level) (jitney_degraded) == 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Level {{ $labels.level }} holds. `jitney degradation` says why.
      - alert: JitneyRefusesRecords
        expr: sum(increase(jitney_dead_letters_total[10m])) > 0
        labels: { severity: ticket }
        annotations:
          summary: A producer sends what cannot be read. See `jitney dead-letters`.
