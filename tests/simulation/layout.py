"""The set-up in which a history plays. The defaults are the plainest one."""

from dataclasses import dataclass, field

from tardis_resilient.testing import daemon
from tardis_resilient.testing.daemon import SITE
from tests.support.statuses import COMPLETED, REMOVED

SMALL, LARGE = (SITE, "small"), (SITE, "large")


@dataclass
class ScheddLayout:
    skew: int = 0
    latency: float = 0.05
    #: ``works``, ``does nothing`` as in the grid universe, or ``fails``
    suspend: str = "works"
    history_works: bool = True
    lingers: tuple = ()
    spools: bool = False


@dataclass
class CollectorLayout:
    age: int = 86400
    signals: bool = True
    skew: int = 0


@dataclass
class Layout:
    #: the schedd of each site and machine type, as an index
    routes: dict = field(default_factory=lambda: {SMALL: 0})
    schedds: list = field(default_factory=lambda: [ScheddLayout()])
    collectors: list = field(default_factory=lambda: [CollectorLayout()])
    #: how many drones are kept, and how many of them stock has submitted
    wanted: int = 2
    inherited: int = 0
    stock_names_drone: bool = True
    orphans: str = "report"
    join: str = "off"

    @classmethod
    def drawn(cls, random):
        def skew():
            return random.choice([0, 0, 7200, -7200, 86400 * 400])

        schedds = [
            ScheddLayout(
                skew(),
                latency=random.choice([0.05, 0.05, 4]),
                suspend=random.choice(["works", "works", "does nothing", "fails"]),
                history_works=random.random() < 0.7,
                lingers=random.choice([(), (), (COMPLETED,), (REMOVED, COMPLETED)]),
                spools=random.random() < 0.3,
            )
            for _ in range(random.choice([1, 1, 2]))
        ]
        more = [LARGE, ("Far", "small"), ("Far", "large"), ("Third", "small")]
        kinds = random.sample(more, random.choice([0, 0, 1, 2, 4]))
        wanted = random.randint(1, 6)
        return cls(
            {SMALL: 0} | {kind: random.randrange(len(schedds)) for kind in kinds},
            schedds,
            [
                CollectorLayout(
                    random.choice([0, 1800, 86400, 86400]),
                    random.random() < 0.85,
                    skew(),
                )
                for _ in range(random.choice([1, 1, 2]))
            ],
            wanted,
            inherited=random.choice([0, wanted]),
            stock_names_drone=random.random() < 0.5,
            orphans=random.choice(["report", "remove"]),
            join=random.choice(["off", "30m"]),
        )

    def config(self, jdl):
        """With all windows but ``grace.join`` at their defaults"""
        config = daemon.tardis_config(jdl, "model", heartbeat=60)
        config["Plugins"] = {"SqliteRegistry": {"db_file": "model"}}
        config["BatchSystem"]["grace"] = {"join": self.join}
        (entry,), size = config["Sites"], config.pop(SITE)["MachineMetaData"]["small"]
        sites = list(dict.fromkeys(site for site, _ in self.routes))
        config["Sites"] = [entry | {"name": site} for site in sites]
        for site in sites:
            types = {t: schedd for (s, t), schedd in self.routes.items() if s == site}
            config[site] = {
                "orphans": self.orphans,
                "MachineTypes": list(types),
                "MachineMetaData": dict.fromkeys(types, size),
                "MachineTypeConfiguration": {
                    name: {"jdl": str(jdl), "SubmitOptions": {"name": f"s{schedd}"}}
                    for name, schedd in types.items()
                },
            }
        return config
