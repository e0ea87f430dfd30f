"""The set-up in which a history plays. The defaults are the plainest one."""

import math
from dataclasses import dataclass, field

from tardis_resilient.testing import daemon
from tardis_resilient.testing.daemon import SITE
from tests.support.statuses import COMPLETED, REMOVED

from .world import LEASE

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
    #: whether the startds and schedds report to it
    hears: bool = True


@dataclass
class Windows:
    """In seconds. The defaults are the product's."""

    absence: int = 900
    collector_warmup: int = 3600
    limit: int | str | None = None
    site_absence: int = 120
    orphan: int = 600

    @classmethod
    def drawn(cls, random):
        return cls(
            random.choice([1, 30, 900, 7200]),
            random.choice([1, 60, 3600, 7200]),
            random.choice([None, None, "off", 120]),
            random.choice([1, 120, 1800]),
            random.choice([1, 600, 7200]),
        )

    @property
    def longest_absence(self):
        """What ``grace.limit`` comes to"""
        if self.limit == "off":
            return math.inf
        return self.limit or 4 * (self.collector_warmup + self.absence)

    @property
    def generous(self):
        """Whether they outlast all that the faults do to healthy drones"""
        default, keys = Windows(), ("absence", "collector_warmup", "site_absence")
        keys += ("longest_absence",)
        return all(getattr(self, key) >= getattr(default, key) for key in keys)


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
    #: how many schedds the overlay has
    overlay_schedds: int = 1
    #: the leases from which the users' jobs draw theirs
    leases: tuple = (LEASE,)
    #: how many slots each startd has, and whether their names contain the uuid
    slots: int = 1
    slots_name_drone: bool = True
    grid: bool = False
    windows: Windows = field(default_factory=Windows)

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
        large = random.random() < 0.04
        wanted = random.randint(24, 60) if large else random.randint(1, 6)
        return cls(
            {SMALL: 0} | {kind: random.randrange(len(schedds)) for kind in kinds},
            schedds,
            [
                CollectorLayout(
                    random.choice([0, 1800, 86400, 86400]),
                    random.random() < 0.85,
                    skew(),
                    hears=number == 0 or random.random() < 0.7,
                )
                for number in range(random.choice([1, 1, 2]))
            ],
            wanted,
            inherited=random.choice([0, wanted]),
            stock_names_drone=random.random() < 0.5,
            orphans=random.choice(["report", "remove"]),
            join=random.choice(["off", "30m"]),
            overlay_schedds=random.choice([2, 12] if large else [0, 1, 1, 2, 3]),
            leases=random.choice([(LEASE,), (LEASE,), (LEASE, LEASE, 600, 10800)]),
            slots=random.choice([1, 1, 1, 2]),
            slots_name_drone=random.random() < 0.7,
            grid=random.random() < 0.4,
            windows=Windows.drawn(random) if random.random() < 0.5 else Windows(),
        )

    @property
    def is_large(self):
        return self.wanted >= 24

    def config(self, jdl):
        windows = self.windows
        config = daemon.tardis_config(jdl, "model", heartbeat=60)
        config["Plugins"] = {"SqliteRegistry": {"db_file": "model"}}
        config["BatchSystem"]["grace"] = {
            "join": self.join,
            "absence": windows.absence,
            "collector_warmup": windows.collector_warmup,
            **({"limit": windows.limit} if windows.limit else {}),
        }
        (entry,), size = config["Sites"], config.pop(SITE)["MachineMetaData"]["small"]
        sites = list(dict.fromkeys(site for site, _ in self.routes))
        config["Sites"] = [entry | {"name": site} for site in sites]
        for site in sites:
            types = {t: schedd for (s, t), schedd in self.routes.items() if s == site}
            config[site] = {
                "orphans": self.orphans,
                "grace": {"absence": windows.site_absence, "orphan": windows.orphan},
                "MachineTypes": list(types),
                "MachineMetaData": dict.fromkeys(types, size),
                "MachineTypeConfiguration": {
                    name: {"jdl": str(jdl), "SubmitOptions": {"name": f"s{schedd}"}}
                    for name, schedd in types.items()
                },
            }
        return config
