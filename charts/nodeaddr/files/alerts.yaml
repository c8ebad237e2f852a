# A plain Prometheus rule file. The chart puts the release's job name in place of "nodeaddr".
# docs/monitoring.md has a runbook entry for each alert.
groups:
  - name: nodeaddr
    rules:
      - alert: NodeaddrNoLeader
        expr: max by (job) (nodeaddr_leader{job="nodeaddr"}) == 0 or absent(nodeaddr_leader{job="nodeaddr"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No nodeaddr replica is leading, so new Nodes stay tainted.

      # One restart of an API server leaves the window before the alert fires.
      - alert: NodeaddrWatchFailing
        expr: sum by (job) (increase(nodeaddr_watch_errors_total{job="nodeaddr"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The watch of Nodes has kept failing for ten minutes, so new Nodes may go unseen.

      - alert: NodeaddrNodeStuck
        expr: max by (job) (nodeaddr_oldest_tainted_node_age_seconds{job="nodeaddr"}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A Node has been uninitialized for {{ $value | humanizeDuration }}.

      - alert: NodeaddrStaleData
        expr: max by (job) (nodeaddr_stalest_instance_age_seconds{job="nodeaddr"}) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An instance was last read from the cloud {{ $value | humanizeDuration }} ago.

      # One renumbering, however large, leaves the window before the alert fires.
      - alert: NodeaddrPrimaryIPFlapping
        expr: sum by (job) (increase(nodeaddr_primary_ip_changes_total{job="nodeaddr"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Primary IPs of Nodes have kept changing for half an hour.

      - alert: NodeaddrAddressesContested
        expr: sum by (job) (increase(nodeaddr_foreign_address_changes_total{job="nodeaddr"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Something other than nodeaddr keeps writing Node addresses.

      - alert: NodeaddrPrimaryIPMovesHeld
        expr: sum by (job) (nodeaddr_primary_ip_moves_held{job="nodeaddr"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The primary IP of {{ $value }} Nodes would move. The moves wait for an approval.

      - alert: NodeaddrConfigInvalid
        expr: min by (job) (nodeaddr_config_valid{job="nodeaddr"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The cloud config is broken. The last good one is in force until nodeaddr restarts.

      - alert: NodeaddrDeletionWithheld
        expr: sum by (job, reason) (nodeaddr_node_deletions_withheld{job="nodeaddr", reason!="opted_out"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Nodes seem to have no instance but are kept: {{ $labels.reason }}."

      - alert: NodeaddrReadyNodeWithoutInstance
        expr: sum by (job) (nodeaddr_ready_nodes_without_instance{job="nodeaddr"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The cloud cannot find the instances of {{ $value }} Ready Nodes.

      - alert: NodeaddrStaticIPWaiting
        expr: sum by (job, pool) (nodeaddr_static_ip_nodes_waiting{job="nodeaddr"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Nodes have no address from the pool {{ $labels.pool }}."

      # The series of scopes exist only with more than one scope.
      - alert: NodeaddrScopeDown
        expr: max by (job, scope) (nodeaddr_scope_up{job="nodeaddr"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The cloud of the scope {{ $labels.scope }} cannot be read, so its new Nodes stay tainted.

      - alert: NodeaddrScopeConfigInvalid
        expr: min by (job, scope) (nodeaddr_scope_config_valid{job="nodeaddr"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config of the scope {{ $labels.scope }} is broken, and a pod that restarts will not come up.

      - alert: NodeaddrScopesOverlap
        expr: max by (job, scope) (nodeaddr_scope_overlaps{job="nodeaddr"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The scope {{ $labels.scope }} reaches instances that an earlier scope has.

      - alert: NodeaddrCertificatePending
        expr: max by (job) (nodeaddr_oldest_pending_certificate_request_age_seconds{job="nodeaddr"}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A kubelet has waited {{ $value | humanizeDuration }} for its serving certificate.

      # The limit is per minute, so a few Nodes over it are fenced before the alert fires.
      - alert: NodeaddrFencingWithheld
        expr: sum by (job) (nodeaddr_node_fencings_withheld{job="nodeaddr"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} Nodes are powered off but not fenced, because of the limit."
