# For "promtool test rules": each alert fires on its fault, and not before its time.
rule_files: [../../examples/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'tardis_resilient_answer_age_seconds{daemon="schedd",target="s"}', values: 0+60x150}
      - {series: 'tardis_resilient_collector_trusted{collector="a"}', values: 0x150}
      - {series: 'tardis_resilient_collector_trusted{collector="b"}', values: 1x30 0x120}
      - {series: 'tardis_resilient_drones_in_grace{side="overlay"}', values: 30x150}
      - {series: 'tardis_resilient_removals_refused_total{site="A"}', values: 0x60 0+1x90}
      - {series: 'tardis_resilient_command_failures_total{command="submit",target="s"}', values: 0+1x150}
      - {series: 'tardis_resilient_backoff_seconds{site="A",machine_type="m"}', values: 60x150}
      - {series: 'tardis_resilient_orphans{site="A"}', values: 1x150}
      - {series: 'tardis_resilient_hidden_jobs{site="A"}', values: 0x5 2x145}
      - {series: 'tardis_resilient_longest_kept_seconds{site="A"}', values: 15000+60x150}
      - {series: 'tardis_resilient_plugin_failures_total{plugin="SqliteRegistry"}', values: 0+9x150}
      - {series: 'tardis_resilient_plugin_failures_total{plugin="Auditor"}', values: 0+1x150}
      - {series: tardis_resilient_journal_failing, values: 1x150}
      - {series: 'up{job="tardis"}', values: 1x150}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"}) or vector(0)
        eval_time: 10m
        exp_samples: [{value: 0}]
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 100m
        exp_samples: [{value: 9}]
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 140m
        exp_samples: [{value: 12}]

  - name: one daemon is down, one lacks our metrics, and one is well
    interval: 1m
    input_series:
      - {series: 'up{job="tardis",instance="down"}', values: 1x9 0x30}
      - {series: 'up{job="tardis",instance="stock"}', values: 1x40}
      - {series: 'up{job="tardis",instance="well"}', values: 1x40}
      - {series: 'tardis_resilient_answer_age_seconds{instance="well"}', values: 1x40}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TardisDown",instance="down"}', value: 1}
          - {labels: '{alertname="TardisMetricsAbsent",instance="stock"}', value: 1}

  - name: sites that are closed, slow, or only paused and full
    interval: 1m
    input_series:
      - {series: 'tardis_resilient_pool_limited{site="closed",by="outage"}', values: 1x20 0x300}
      - {series: 'tardis_resilient_pool_limited{site="closed",by="backoff"}', values: 0x20 1x300}
      - {series: 'tardis_resilient_pool_limited{site="paused",by="pause"}', values: 1x300}
      - {series: 'tardis_resilient_pool_limited{site="full",by="quota"}', values: 1x300}
      - {series: 'tardis_resilient_pool_longest_wait_seconds{site="clogged"}', values: 0+60x300}
      - {series: 'tardis_resilient_pool_longest_join_seconds{site="cut"}', values: 0+60x300}
      - {series: 'tardis_resilient_releases_total{site="brief",reason="join"}', values: 0x30 1x270}
    promql_expr_test:
      - expr: count by (alertname, site) (ALERTS{alertstate="firing",site!=""})
        eval_time: 25m
        exp_samples: []
      - expr: count by (alertname, site) (ALERTS{alertstate="firing",site!=""})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="TardisSiteClosed",site="closed"}', value: 1}
          - {labels: '{alertname="TardisDronesNeverJoin",site="cut"}', value: 1}
          - {labels: '{alertname="TardisDronesNeverJoin",site="brief"}', value: 1}
      - expr: count by (site) (ALERTS{alertstate="firing",alertname="TardisDronesNeverStart"})
        eval_time: 245m
        exp_samples: [{labels: '{site="clogged"}', value: 1}]

  - name: nothing is scraped
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{alertname="TardisMetricsAbsent"}', value: 1}]
