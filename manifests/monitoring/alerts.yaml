# Example Prometheus alerts. With the Prometheus Operator, put `groups` under the `spec` of a PrometheusRule.
groups:
- name: berth
  rules:
  - alert: BerthHasNoLeader
    expr: max by (name) (berth_leader_election_master_status) == 0 or absent(berth_leader_election_master_status)
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: No controller holds the Lease, so new keys, Tasks and cycles wait.

  - alert: BerthApiRequestsFail
    expr: |
      sum by (instance) (rate(berth_rest_client_requests_total{code!~"[123]..|404|409|410"}[5m]))
        / sum by (instance) (rate(berth_rest_client_requests_total[5m])) > 0.1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Over a tenth of the API requests of {{ $labels.instance }} fail.

  - alert: BerthCacheIsLate
    expr: sum by (instance, resource) (increase(berth_cache_wait_timeouts_total[5m])) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The cache of {{ $labels.resource }} in {{ $labels.instance }} keeps failing to catch up.

  - alert: BerthReconcilesFail
    expr: |
      sum by (controller) (rate(berth_reconcile_errors_total[5m]))
        / sum by (controller) (rate(berth_reconcile_total[5m])) > 0.5
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Most reconciles of the {{ $labels.controller }} controller fail.

  - alert: BerthPoolIsNotReady
    expr: max by (namespace, pool) (berth_pool_ready) == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The pool is not ready. `kubectl get pool -n {{ $labels.namespace }} {{ $labels.pool }}` says why.

  - alert: BerthRequestsFail
    expr: |
      sum by (namespace, pool) (rate(berth_gateway_requests_total{code="5xx"}[5m]))
        / sum by (namespace, pool) (rate(berth_gateway_requests_total[5m])) > 0.05
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Over 5% of the requests to {{ $labels.namespace }}/{{ $labels.pool }} get a 5xx.

  - alert: BerthRequestsWaitForInstances
    expr: histogram_quantile(0.9, sum by (namespace, pool, le) (rate(berth_gateway_hold_seconds_bucket[5m]))) > 10
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Requests to {{ $labels.namespace }}/{{ $labels.pool }} wait over 10 s. It needs more spares, or is full.
