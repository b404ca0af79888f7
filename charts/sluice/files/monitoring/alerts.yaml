# Alert rules, as a rule file of Prometheus. docs/administer/monitoring.md says how to load them.
groups:
  - name: sluice
    rules:
      - alert: SluiceHasNoLeader
        expr: absent(sluice_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Sluice leads, so nothing is admitted.
      - alert: SluiceLeaderIsBlind
        expr: sluice_watches_interrupted{replica_role!="follower"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A watch of Sluice's leader is broken, so it may not see new or finished work. Its log says why.
      - alert: SluiceHasNoStandby
        expr: count(sluice_leader) == 1 and on() sluice_leader{replica_role="leader"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One replica of Sluice is left. If it stops, queued work cannot be created.
      - alert: SluiceWritesFail
        expr: >-
          sum(rate(sluice_writer_requests_total{result=~"refused|unknown"}[5m]))
          / sum(rate(sluice_writer_requests_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of Sluice's writes fail. Its log says why.
      - alert: SluiceIsBehind
        expr: min_over_time(sluice_writer_queued_requests{urgency="urgent"}[10m]) > 100
        labels: {severity: warning}
        annotations:
          summary: Admissions and starts wait for the API server, or for clientConnection.qps.
      - alert: SluiceDropsEvents
        expr: rate(sluice_writer_dropped_events_total[5m]) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Events arise faster than the API server takes them.
      - alert: SluiceQueueIsInactive
        expr: >-
          kueue_cluster_queue_status{status="pending"} == 1
          and on(cluster_queue) sum by(cluster_queue) (kueue_pending_workloads) > 0
          unless on(cluster_queue) sluice_cluster_queue_stopped == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Work waits in the inactive ClusterQueue {{ $labels.cluster_queue }}. `sluice queues` says why.
      - alert: SluicePodsFail
        expr: >-
          sluice_pods_failing_workloads > 0
          unless on(cluster_queue) sluice_cluster_queue_stopped == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Failing pods hold quota in {{ $labels.cluster_queue }}. `sluice list -A` shows whose.
      - alert: SluiceWorkWaitsLong
        expr: >-
          sluice_longest_wait_seconds > 24 * 3600
          unless on(cluster_queue) sluice_cluster_queue_stopped == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Work has waited over a day in {{ $labels.cluster_queue }}. `sluice list -A` shows which, and why.
      # Work with a time limit is held back before the last of a budget is used.
      - alert: SluiceBudgetIsSpent
        expr: >-
          sluice_budget_used_resource_seconds >= 0.95 * (sluice_budget_resource_seconds > 0)
          unless on(cluster_queue) sluice_cluster_queue_stopped == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The budget for {{ $labels.resource }} of {{ or $labels.user $labels.group "everybody" }} in
            {{ $labels.cluster_queue }} is at least 95% spent.
