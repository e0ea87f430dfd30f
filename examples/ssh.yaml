# Drones go to a site's login node, over SSH. The JDL is read here; drone.sh and
# drone.conf have to be in the home folder there. The keys that the stock adapters
# lack are written out, with their defaults.
pipeline:
  - !LinearController
    low_utilisation: 0.9
    high_allocation: 0.9
    rate: 1
  - !Standardiser
    minimum: 8
  - __type__: tardis_resilient.create_composite_pool

# Log tardis-resilient from INFO on, and the rest from WARNING on. At INFO, TARDIS
# itself would log each drone at each heartbeat.
logging:
  version: 1
  formatters:
    with_level: {format: "%(asctime)s %(levelname)s %(message)s"}
  handlers:
    stderr: {class: logging.StreamHandler, formatter: with_level}
  root: {level: WARNING, handlers: [stderr]}
  loggers:
    cobald.runtime.tardis.resilient: {level: INFO}

tardis:
  Plugins:
    SqliteRegistry:
      # With an absolute path, the commands find the daemon from any folder.
      db_file: /var/lib/tardis/drones.db
    PrometheusMonitoring:
      addr: 127.0.0.1
      port: 8080

  BatchSystem:
    adapter: ResilientHTCondor
    max_age: 1
    options:
      pool: cm1.example.org, cm2.example.org
    ratios:
      cpu_ratio: Real(TotalSlotCpus-Cpus)/TotalSlotCpus
    backend: tools
    timeout: 2m
    mass_absence: 0.5
    grace:
      absence: 15m
      collector_warmup: 1h
      join: off
      limit: 5h

  Sites:
    - name: Remote
      adapter: ResilientHTCondor
      quota: 2000

  Remote:
    executor: !TardisSSHExecutor
      host: login.example.org
      username: tardis
      client_keys:
        - /var/lib/tardis/id_ed25519
      keepalive_interval: 30
    backend: tools
    timeout: 2m
    orphans: report
    grace:
      absence: 2m
      held: 5m
      removal: 1h
      suspended: 5m
      orphan: 10m
      start: off
    backoff:
      after: 5
      initial: 1m
      maximum: 30m
      lifetime: 10m
    MachineTypes:
      - octo
    MachineTypeConfiguration:
      octo:
        jdl: drone.jdl
    MachineMetaData:
      octo:
        Cores: 8
        Memory: 16
        Disk: 100
