# For `promtool test rules`: each alert fires on trouble, and stays silent on the healthy series beside it.
rule_files: [../../manifests/monitoring/alerts.yaml]
tests:
- name: a standby beside a leader, then no leader
  interval: 1m
  input_series:
  - {series: 'berth_leader_election_master_status{name="lease",instance="a"}', values: 1x9 0x9}
  - {series: 'berth_leader_election_master_status{name="lease",instance="b"}', values: 0x19}
  alert_rule_test:
  - {alertname: BerthHasNoLeader, eval_time: 9m}
  - alertname: BerthHasNoLeader
    eval_time: 12m
    exp_alerts:
    - exp_labels: {severity: critical, name: lease}
      exp_annotations: &no-leader {summary: "No controller holds the Lease, so new keys, Tasks and cycles wait."}

- name: no controller at all
  interval: 1m
  alert_rule_test:
  - alertname: BerthHasNoLeader
    eval_time: 2m
    exp_alerts:
    - {exp_labels: {severity: critical}, exp_annotations: *no-leader}

- name: conflicts are routine, and server errors are not
  interval: 1m
  input_series:
  - {series: 'berth_rest_client_requests_total{instance="a",code="409"}', values: 0+60x20}
  - {series: 'berth_rest_client_requests_total{instance="b",code="200"}', values: 0+60x20}
  - {series: 'berth_rest_client_requests_total{instance="b",code="503"}', values: 0+20x20}
  alert_rule_test:
  - alertname: BerthApiRequestsFail
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning, instance: b}
      exp_annotations: {summary: Over a tenth of the API requests of b fail.}

- name: one timeout is forgiven
  interval: 1m
  input_series:
  - {series: 'berth_cache_wait_timeouts_total{instance="a",resource="pools"}', values: 0x5 1x15}
  - {series: 'berth_cache_wait_timeouts_total{instance="a",resource="pods"}', values: 0+1x20}
  alert_rule_test:
  - alertname: BerthCacheIsLate
    eval_time: 11m
    exp_alerts:
    - exp_labels: {severity: warning, instance: a, resource: pods}
      exp_annotations: {summary: The cache of pods in a keeps failing to catch up.}

- name: failing reconciles
  interval: 1m
  input_series:
  - {series: 'berth_reconcile_total{controller="pool"}', values: 0+10x20}
  - {series: 'berth_reconcile_errors_total{controller="pool"}', values: 0+9x20}
  - {series: 'berth_reconcile_total{controller="task"}', values: 0+10x20}
  - {series: 'berth_reconcile_errors_total{controller="task"}', values: 0+1x20}
  alert_rule_test:
  - alertname: BerthReconcilesFail
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning, controller: pool}
      exp_annotations: {summary: Most reconciles of the pool controller fail.}

- name: a pool that starts, and one that cannot
  interval: 1m
  input_series:
  - {series: 'berth_pool_ready{namespace="n",pool="starting"}', values: 1x12 0x7}
  - {series: 'berth_pool_ready{namespace="n",pool="stuck"}', values: 0x20}
  alert_rule_test:
  - alertname: BerthPoolIsNotReady
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: "n", pool: stuck}
      exp_annotations: {summary: The pool is not ready. `kubectl get pool -n n stuck` says why.}

- name: clients' own mistakes are not failures
  interval: 1m
  input_series:
  - {series: 'berth_gateway_requests_total{namespace="n",pool="good",code="4xx"}', values: 0+60x20}
  - {series: 'berth_gateway_requests_total{namespace="n",pool="bad",code="2xx"}', values: 0+60x20}
  - {series: 'berth_gateway_requests_total{namespace="n",pool="bad",code="5xx"}', values: 0+6x20}
  alert_rule_test:
  - alertname: BerthRequestsFail
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: critical, namespace: "n", pool: bad}
      exp_annotations: {summary: Over 5% of the requests to n/bad get a 5xx.}

- name: long holds
  interval: 1m
  input_series:
  - {series: 'berth_gateway_hold_seconds_bucket{namespace="n",pool="warm",le="1"}', values: 0+5x20}
  - {series: 'berth_gateway_hold_seconds_bucket{namespace="n",pool="warm",le="+Inf"}', values: 0+5x20}
  - {series: 'berth_gateway_hold_seconds_bucket{namespace="n",pool="cold",le="10"}', values: 0+1x20}
  - {series: 'berth_gateway_hold_seconds_bucket{namespace="n",pool="cold",le="60"}', values: 0+5x20}
  - {series: 'berth_gateway_hold_seconds_bucket{namespace="n",pool="cold",le="+Inf"}', values: 0+5x20}
  alert_rule_test:
  - alertname: BerthRequestsWaitForInstances
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: "n", pool: cold}
      exp_annotations: {summary: "Requests to n/cold wait over 10 s. It needs more spares, or is full."}
