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
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"}) or vector(0)
        eval_time: 10m
        exp_samples: [{value: 0}]
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 100m
        exp_samples: [{value: 8}]
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 140m
        exp_samples: [{value: 11}]
