# For Prometheus: scrape the daemon's PrometheusMonitoring plugin, and alert on it.
rule_files: [alerts.yaml]

scrape_configs:
  - job_name: tardis
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:8080"]
