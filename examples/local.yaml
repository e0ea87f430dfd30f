# Drones go to the schedd of this machine. Make the folder of db_file, or change that
# path. Then, in this folder:
#   tardis-resilient check local.yaml
#   python -m cobald.daemon local.yaml
pipeline:
  - !LinearController
    low_utilisation: 0.9
    high_allocation: 0.9
    rate: 1
  - !Standardiser
    minimum: 4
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

  BatchSystem:
    adapter: ResilientHTCondor
    max_age: 1
    options:
      pool: overlay.example.org
    ratios:
      cpu_ratio: Real(TotalSlotCpus-Cpus)/TotalSlotCpus
      memory_ratio: Real(TotalSlotMemory-Memory)/TotalSlotMemory

  Sites:
    - name: Local
      adapter: ResilientHTCondor
      quota: 400
      drone_heartbeat_interval: 60

  Local:
    MachineTypes:
      - quad
    MachineTypeConfiguration:
      quad:
        jdl: drone.jdl
    MachineMetaData:
      quad:
        Cores: 4
        Memory: 8
        Disk: 1
