# Prometheus alert rules. docs/runbook.md says what to do about each.
# The first two expect the scrape job "tardis", as in prometheus.yaml.
groups:
  - name: tardis-resilient
    rules:
      - alert: TardisDown
        expr: up{job="tardis"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The daemon at {{ $labels.instance }} does not answer"

      # Without the metrics, none of the alerts below can fire.
      - alert: TardisMetricsAbsent
        expr: >-
          (up{job="tardis"} == 1 unless on (instance) tardis_resilient_answer_age_seconds)
          or absent(up{job="tardis"})
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Prometheus gets no metrics of tardis-resilient

      - alert: TardisNoAnswer
        expr: tardis_resilient_answer_age_seconds > 900
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.daemon }} {{ $labels.target }} has not answered for 15m"

      - alert: TardisNoTrustedCollector
        expr: max without (collector) (tardis_resilient_collector_trusted) == 0
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: No collector is trusted, so drones with a dead startd are not given up

      # A drone that ends normally counts as missing until we learn of its end.
      # Scale the threshold to how many of your drones end at a time.
      - alert: TardisDronesInGrace
        expr: tardis_resilient_drones_in_grace > 10
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "Drones keep going missing on the {{ $labels.side }} side"

      # Scale this to your users' longest jobs.
      - alert: TardisDroneKeptForLong
        expr: tardis_resilient_longest_kept_seconds > 6 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A drone of {{ $labels.site }} should have ended 6h ago, but still has a payload"

      - alert: TardisRemovalRefused
        expr: increase(tardis_resilient_removals_refused_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The schedd of {{ $labels.site }} refuses to remove jobs"

      - alert: TardisJobsHidden
        expr: tardis_resilient_hidden_jobs > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "TARDIS cannot see the jobs that it submits to {{ $labels.site }}"

      - alert: TardisSubmitsFail
        expr: increase(tardis_resilient_command_failures_total{command="submit"}[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Submits to {{ $labels.target }} keep failing"

      - alert: TardisBackoff
        expr: tardis_resilient_backoff_seconds > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Drones of {{ $labels.machine_type }} at {{ $labels.site }} keep breaking"

      # A pause is an operator's own wish, and a full quota is no fault.
      - alert: TardisSiteClosed
        expr: max without (by) (tardis_resilient_pool_limited{by!~"pause|quota"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} gets no new drones of {{ $labels.machine_type }}"

      # Scale this to the site's usual time in the queue.
      - alert: TardisDronesNeverStart
        expr: tardis_resilient_pool_longest_wait_seconds > 4 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A job of {{ $labels.site }} has waited in the queue for 4h"

      # With grace.join, such drones can be given up before they have run for 30m.
      - alert: TardisDronesNeverJoin
        expr: >-
          tardis_resilient_pool_longest_join_seconds > 1800
          or increase(tardis_resilient_releases_total{reason="join"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Drones of {{ $labels.site }} run, but do not join the overlay"

      - alert: TardisRegistryFails
        expr: increase(tardis_resilient_plugin_failures_total{plugin="SqliteRegistry"}[5m]) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: TARDIS cannot write its registry

      - alert: TardisPluginFails
        expr: increase(tardis_resilient_plugin_failures_total{plugin!="SqliteRegistry"}[5m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The plugin {{ $labels.plugin }} keeps failing"

      - alert: TardisJournalFails
        expr: tardis_resilient_journal_failing > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Decisions are not recorded, and new pauses have no effect

      - alert: TardisOrphans
        expr: tardis_resilient_orphans > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} has jobs whose drone TARDIS does not know"
