"""Ours, stock and the floor in one run; the result is Markdown on standard output"""

import os
import platform
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

import typer

from tardis_resilient.testing import installation

from . import daemons, journal, start, status, suspects, trials
from .bench import CONTESTANTS, PER_CLUSTER, Bench, new_bench
from .churn import churn
from .meter import Cost, mean, run
from .trials import Sweep

#: the most drones that stock is asked about: its cost grows with their square
STOCK_UP_TO = 10_000
HEARTBEATS = 5
MANY_SITES = 50
#: sites, and machine types at each
LAYOUTS = (1, 1), (MANY_SITES, 4)


#: The sweeps of each contestant, by the name of their row in a table.
Sweeps = dict[str, dict[str, Sweep]]


class Result(NamedTuple):
    site: Sweeps
    overlay: dict[str, Sweep]
    queries: tuple[int, int]
    stall: tuple[float, float, float]
    #: bytes kept, and at the peak
    memory: tuple[int, int]


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def label(count: int, *, tagged: bool) -> str:
    return f"{count:,}{'' if tagged else ' untagged'}"


def site_sweeps(bench: Bench, case: str, names: Sequence[str]) -> Sweeps:
    count = len(bench.drones)
    sweeps = {case: {name: run(trials.site_sweep(bench, name)) for name in names}}
    if count == STOCK_UP_TO:
        ours = [name for name in names if name != "stock"]
        sweeps[f"{case}, a task each"] = {
            name: run(trials.site_sweep_as_in_tardis(bench, name)) for name in ours
        }
        sweeps[f"{case}, a new task each"] = {
            name: run(trials.site_sweep(bench, name, count)) for name in names
        }
        sweeps[f"{case}, {PER_CLUSTER} changed"] = {
            name: run(trials.site_sweep(bench, name, changes=True)) for name in ours
        }
    return sweeps


def measure(count: int, *, tagged: bool) -> Result:
    progress(case := label(count, tagged=tagged))
    names = [n for n in CONTESTANTS if n != "stock" or count <= STOCK_UP_TO]
    with new_bench() as bench:
        bench.fill(count, tagged=tagged)
        bench.advertise()
        site, overlay = site_sweeps(bench, case, names), {}
        if tagged:
            overlay = {name: run(trials.overlay_sweep(bench, name)) for name in names}
        queries = run(trials.queries(bench, HEARTBEATS))
        stall, memory = run(trials.stall(bench)), run(trials.memory(bench))
    return Result(site, overlay, queries, stall, memory)


def time_our_sweep() -> None:
    sweeps: Sweeps = {}
    for tagged in (True, False):
        progress(case := label(STOCK_UP_TO, tagged=tagged))
        with new_bench() as bench:
            bench.fill(STOCK_UP_TO, tagged=tagged)
            sweeps |= site_sweeps(bench, case, ["ours"])
    sweep_table("Status sweep", sweeps, "schedd")


def measure_actions(count: int) -> dict[str, Cost]:
    progress(f"submit and remove {count}")
    costs: dict[str, list[Cost]] = {name: [] for name in ("floor", *CONTESTANTS)}
    with new_bench() as bench:
        for _ in range(trials.REPEATS):
            for name, spent in costs.items():
                spent.append(run(trials.submit_and_remove(bench, name, count)))
    return {name: mean(spent) for name, spent in costs.items()}


def compare_sites(count: int) -> None:
    progress(f"{count} drones at one site and at {MANY_SITES}")
    costs: dict[str, list[float]] = {"Sweep": [], "First sweep after a restart": []}
    for sites in (1, MANY_SITES):
        with new_bench(sites) as bench:
            bench.fill(count, tagged=True)
            sweep, first = costs.values()
            sweep.append(run(trials.site_sweep(bench, "ours")).cost.cpu)
            first.append(run(trials.first_sweep(bench)).cpu)
    table(
        "Many sites",
        [f"{count:,} drones", "One site", f"{MANY_SITES} sites", "Ratio"],
        (
            [case, f"{one:.2f}", f"{many:.2f}", f"{many / one:.2f}"]
            for case, (one, many) in costs.items()
        ),
    )


def compare_suspects(count: int) -> None:
    lost = count // suspects.SHARE
    progress(f"{lost} suspects among {count} drones")
    quiet, busy = suspects.measure(count)
    table(
        "Suspects",
        [f"{count:,} drones", "CPU", f"Queries of the {suspects.SCHEDDS} schedds"],
        (
            [case, f"{refresh.cpu:.2f}", refresh.queries]
            for case, refresh in (("No suspects", quiet), (f"{lost:,} suspects", busy))
        ),
    )


def compare_factories(counts: Sequence[int]) -> None:
    """Compare both pool factories. The first count of drones runs at every pace and in
    every layout. The other counts run at the first pace, in one pool."""
    cases, (usual, *_) = {}, daemons.PACES
    runs = [(counts[0], layout, name) for name in daemons.PACES for layout in LAYOUTS]
    for count, layout, name in runs + [(n, LAYOUTS[0], usual) for n in counts[1:]]:
        progress(case := f"{name}: {count:,} in {layout[0]} x {layout[1]}")
        pace, factories = daemons.PACES[name], dict(daemons.FACTORIES)
        if layout != LAYOUTS[0] and not pace.stock_keeps_many_pools:
            del factories["TARDIS's"]
        # The decisions of the start are still being written in beat 1.
        beats = range(2, 2 + max(2, 60 // pace.heartbeat))
        spent = daemons.heartbeat(count, layout, factories, pace, beats)
        cases[case] = {name: each.total for name, each in spent.items()}
    progress(f"a ramp-up to {counts[0]} drones")
    cases[f"A ramp-up to {counts[0]:,}"] = daemons.ramp_up(counts[0])
    rows = []
    for case, costs in cases.items():
        ours, theirs = costs["ours"], costs.get("TARDIS's")
        if theirs is None:
            rows.append([case, "-", f"{ours:.2f}", "-"])
        else:
            rows.append([case, f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.1f}"])
    header = ["Drones, sites x machine types", "TARDIS's factory", "Ours", "Ratio"]
    table("The whole daemon", header, rows)


def compare_journal(counts: Sequence[int]) -> None:
    # The decisions of the start are still being written in beat 1.
    rows, steady = [], range(2, 2 + 2 * HEARTBEATS)
    for count in counts:
        progress(f"the whole daemon with {count} drones, without and with its journal")
        costs = daemons.heartbeat(
            count, (1, 1), daemons.JOURNALS, daemons.Pace(), steady
        )
        (bare, _), (kept, own) = costs.values()
        figures = [f"{figure:.2f}" for figure in (bare, kept, kept / bare)]
        rows.append([f"{count:,}", *figures, f"{own / (kept - own):.1%}"])
    header = ["Drones", "Without", "With", "Ratio", "Added by its own calls"]
    table("The journal in a steady pool", header, rows)


def time_commands(count: int) -> None:
    progress(f"the commands on {count} decisions")
    size, seconds = journal.measure(count)
    table(
        f"The commands on {count:,} decisions ({size / 1e6:.0f} MB)",
        ["Command", "Seconds", "Ratio to the small journal"],
        (
            [name, f"{took:.2f}", f"{took / seconds[journal.SMALL]:.2f}"]
            for name, took in seconds.items()
        ),
    )


def time_status(count: int) -> None:
    rows = []
    for sites in (1, 10):
        progress(f"status of {count} drones at {sites} sites")
        whole, one = status.measure(count, sites).values()
        rows.append([sites, f"{whole:.2f}", f"{one:.2f}", f"{one / whole:.2f}"])
    table(f"Status of {count:,} drones", ["Sites", *status.COMMANDS, "Ratio"], rows)


def time_start(runs: int) -> None:
    progress("the start of the command")
    seconds = start.measure(runs)
    table(
        "The start of the command",
        ["Command", "CPU", "Ratio"],
        (
            [f"`{name}`", f"{cpu:.3f}", f"{cpu / seconds[start.FLOOR]:.2f}"]
            for name, cpu in seconds.items()
        ),
    )


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if not (rows := list(rows)):
        return
    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")


def cost_table(title: str, cases: dict[str, dict[str, Cost]], daemon: str) -> None:
    def cell(cost: Cost | None) -> str:
        return f"{cost.cpu:.2f} ({cost.daemon:.2f})" if cost else "-"

    def ratios(costs: dict[str, Cost]) -> list[str]:
        ours, stock = costs["ours"], costs.get("stock")
        return [
            f"{ours.cpu / costs['floor'].cpu:.1f}",
            f"{stock.cpu / ours.cpu:.2f}" if stock else "-",
            f"{stock.daemon / ours.daemon:.1f}" if stock else "-",
        ]

    names = ("floor", *CONTESTANTS)
    table(
        title,
        [
            *("Drones", *map(str.title, names)),
            *("Ours / floor", "Stock / ours", f"The same, {daemon} alone"),
        ],
        (
            [case, *(cell(costs.get(name)) for name in names), *ratios(costs)]
            for case, costs in cases.items()
        ),
    )


def sweep_table(title: str, sweeps: Sweeps, daemon: str) -> None:
    """The floor in a row is the one that was measured in turns with ours."""
    costs = {
        case: {"floor": row["ours"].floor} | {name: row[name].cost for name in row}
        for case, row in sweeps.items()
        if row
    }
    cost_table(title, costs, daemon)
    for case, row in sweeps.items():
        if failed := sum(sweep.failed for sweep in row.values()):
            print(f"\nAt {case}, {failed:,} of stock's calls failed.")


def main(
    size: Annotated[list[int], typer.Option(help="Drones; can be repeated.")] = [  # noqa: B006
        *(1000, 10_000, 100_000)
    ],
    actions: Annotated[int, typer.Option(help="Drones to submit and remove.")] = 1000,
    spread: Annotated[int, typer.Option(help="Drones to spread over sites.")] = 20_000,
    among: Annotated[int, typer.Option(help="Drones, a tenth suspect.")] = 10_000,
    turnover: Annotated[int, typer.Option(help="Drones that come and go.")] = 10**6,
    daemon: Annotated[list[int], typer.Option(help="Drones of a whole daemon.")] = [  # noqa: B006
        *(3000, 10_000, 30_000)
    ],
    steady: Annotated[list[int], typer.Option(help="Drones under a journal.")] = [  # noqa: B006
        *(3000, 10_000)
    ],
    decisions: Annotated[int, typer.Option(help="Decisions in a journal.")] = 10**6,
    listed: Annotated[int, typer.Option(help="Drones that status shows.")] = 10_000,
    starts: Annotated[int, typer.Option(help="Runs of the command's help.")] = 21,
    only_sweep: Annotated[
        bool, typer.Option("--only-sweep", help="Just our sweep of 10,000 drones.")
    ] = False,
) -> None:
    """Measure on a throw-away pool. A count of 0 leaves its part out."""
    print(
        f"HTCondor {installation.find().version}, Python {platform.python_version()},"
        f" {os.cpu_count()} cores ({platform.machine()})."
    )
    if only_sweep:
        time_our_sweep()
        return
    results = {
        label(count, tagged=tagged): (count, measure(count, tagged=tagged))
        for count in filter(None, size)
        for tagged in (True, False)
    }
    sweeps = {case: row for _, r in results.values() for case, row in r.site.items()}
    sweep_table("Status sweep", sweeps, "schedd")
    overlay = {case: result.overlay for case, (_, result) in results.items()}
    sweep_table("Overlay: status and ratios", overlay, "collector")
    if among:
        compare_suspects(among)
    if spread:
        compare_sites(spread)
    if actions:
        costs = {f"{actions:,}": measure_actions(actions)}
        cost_table("Submit and remove", costs, "schedd")
    table(
        "Both adapters, with calls spread over the heartbeat",
        [
            *("Drones", f"Schedd queries in {HEARTBEATS} heartbeats"),
            *(
                "Collector queries",
                "Longest stall",
                "With GC",
                "GC without us",
                "Bytes per drone",
                "At the peak",
            ),
        ],
        (
            [
                case,
                *r.queries,
                *(f"{s * 1000:.0f} ms" for s in r.stall),
                *(m // n for m in r.memory),
            ]
            for case, (n, r) in results.items()
        ),
    )
    if counts := [*filter(None, daemon)]:
        compare_factories(counts)
    compare_journal([*filter(None, steady)])
    if decisions:
        time_commands(decisions)
    if listed:
        time_status(listed)
    if starts:
        time_start(starts)
    if turnover:
        progress(f"{turnover} drones come and go")
        blocks = churn(turnover)
        table(
            "Turnover",
            ["Drones come and gone", "Allocated blocks"],
            (
                [f"{turnover * (tenth + 1) // 10:,}", f"{blocks[tenth]:,}"]
                for tenth in (0, 4, 9)
            ),
        )


if __name__ == "__main__":
    typer.run(main)
