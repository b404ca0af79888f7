# Cases for `promtool test rules`.
rule_files: [../../../../charts/sluice/files/monitoring/alerts.yaml]
tests:
  - name: Two queues in every kind of trouble, one of which was stopped
    interval: 1m
    input_series:
      - {series: 'sluice_cluster_queue_stopped{cluster_queue="open"}', values: 0x60}
      - {series: 'kueue_cluster_queue_status{cluster_queue="open",status="pending"}', values: 1x60}
      - {series: 'kueue_pending_workloads{cluster_queue="open"}', values: 3x60}
      - {series: 'sluice_pods_failing_workloads{cluster_queue="open"}', values: 1x60}
      - {series: 'sluice_longest_wait_seconds{cluster_queue="open"}', values: 90000x60}
      - {series: 'sluice_budget_resource_seconds{cluster_queue="open",resource="cpu"}', values: 100x60}
      - {series: 'sluice_budget_used_resource_seconds{cluster_queue="open",resource="cpu"}', values: 96x60}
      - {series: 'sluice_cluster_queue_stopped{cluster_queue="stopped"}', values: 1x60}
      - {series: 'kueue_cluster_queue_status{cluster_queue="stopped",status="pending"}', values: 1x60}
      - {series: 'kueue_pending_workloads{cluster_queue="stopped"}', values: 3x60}
      - {series: 'sluice_pods_failing_workloads{cluster_queue="stopped"}', values: 1x60}
      - {series: 'sluice_longest_wait_seconds{cluster_queue="stopped"}', values: 90000x60}
      - {series: 'sluice_budget_resource_seconds{cluster_queue="stopped",resource="cpu"}', values: 100x60}
      - {series: 'sluice_budget_used_resource_seconds{cluster_queue="stopped",resource="cpu"}', values: 96x60}
      - {series: 'sluice_leader{replica_role="standalone"}', values: 1x60}
    promql_expr_test:
      - expr: count by(alertname, cluster_queue) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="SluiceBudgetIsSpent",cluster_queue="open"}', value: 1}
          - {labels: '{alertname="SluicePodsFail",cluster_queue="open"}', value: 1}
          - {labels: '{alertname="SluiceQueueIsInactive",cluster_queue="open"}', value: 1}
          - {labels: '{alertname="SluiceWorkWaitsLong",cluster_queue="open"}', value: 1}

  - name: Both replicas have a broken watch, and the queue is well
    interval: 1m
    input_series:
      - {series: 'sluice_leader{replica_role="leader"}', values: 1x60}
      - {series: 'sluice_leader{replica_role="follower"}', values: 0x60}
      - {series: 'sluice_watches_interrupted{replica_role="leader"}', values: 1x60}
      - {series: 'sluice_watches_interrupted{replica_role="follower"}', values: 1x60}
      - {series: 'sluice_longest_wait_seconds{cluster_queue="open"}', values: 600x60}
      - {series: 'sluice_budget_resource_seconds{cluster_queue="open"}', values: 100x60}
      - {series: 'sluice_budget_used_resource_seconds{cluster_queue="open"}', values: 50x60}
    promql_expr_test:
      - expr: count by(alertname, replica_role) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="SluiceLeaderIsBlind",replica_role="leader"}', value: 1}
