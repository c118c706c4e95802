rule_files: [../../deploy/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: jitney_partitions, values: 4x30 }
      - { series: 'jitney_tasks_total{outcome="succeeded"}', values: 0+90x30 }
      - { series: 'jitney_tasks_total{outcome="failed"}', values: 0+10x30 }
      - { series: 'jitney_waiting_steps{skill="orders"}', values: 5x30 }
      - { series: 'jitney_running_steps{skill="orders"}', values: 0x30 }
      - { series: 'jitney_waiting_steps{skill="reply"}', values: 5x30 }
      - { series: 'jitney_running_steps{skill="reply"}', values: 8x30 }
    promql_expr_test:
      - expr: count by (alertname, skill) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="JitneyTasksFail"}', value: 1 }
          - { labels: '{alertname="JitneySkillHasNoWorker", skill="orders"}', value: 1 }
