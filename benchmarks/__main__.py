"""Ours, stock and the floor in one run; the result is Markdown on standard output"""

import os
import platform
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

import typer

from tardis_resilient.testing import installation

from . import daemons, journal, start, suspects, trials
from .bench import CONTESTANTS, new_bench
from .churn import churn
from .meter import Cost, mean, run

#: the most drones that stock is asked about: its cost grows with their square
STOCK_UP_TO = 10_000
HEARTBEATS = 5
MANY_SITES = 50
#: sites, and machine types at each
LAYOUTS = (1, 1), (MANY_SITES, 4)


class Result(NamedTuple):
    site: dict[str, Cost]
    #: The same with a task for each drone, which lives on as in TARDIS.
    task_each: dict[str, Cost]
    #: The same with a new task for each drone in each sweep.
    burst: dict[str, Cost]
    overlay: dict[str, Cost]
    stock_failures: int
    queries: tuple[int, int]
    stall: tuple[float, float, float]
    #: bytes kept, and at the peak
    memory: tuple[int, int]


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def measure(count: int, *, tagged: bool) -> Result:
    progress(f"{count} drones, {'tagged' if tagged else 'untagged'}")
    names = [n for n in CONTESTANTS if n != "stock" or count <= STOCK_UP_TO]
    with new_bench() as bench:
        bench.fill(count, tagged=tagged)
        bench.advertise()
        site = {"floor": run(trials.site_floor(bench))}
        task_each, burst, overlay, failures = {}, {}, {}, 0
        for name in names:
            site[name], failed = run(trials.site_sweep(bench, name))
            failures += failed
            if count == STOCK_UP_TO and name != "stock":
                task_each[name] = run(trials.site_sweep_as_in_tardis(bench, name))
                task_each["floor"] = site["floor"]
            if count == STOCK_UP_TO:
                burst[name], failed = run(trials.site_sweep(bench, name, count))
                burst["floor"], failures = site["floor"], failures + failed
        if tagged:
            overlay["floor"] = run(trials.overlay_floor(bench))
            overlay |= {name: run(trials.overlay_sweep(bench, name)) for name in names}
        queries = run(trials.queries(bench, HEARTBEATS))
        stall, memory = run(trials.stall(bench)), run(trials.memory(bench))
    return Result(site, task_each, burst, overlay, failures, queries, stall, memory)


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
            sweep.append(run(trials.site_sweep(bench, "ours"))[0].cpu)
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
        cases[case] = daemons.heartbeat(count, layout, factories, pace, beats)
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
    rows, steady = [], range(2, 2 + HEARTBEATS)
    for count in counts:
        progress(f"the whole daemon with {count} drones, without and with its journal")
        costs = daemons.heartbeat(
            count, (1, 1), daemons.JOURNALS, daemons.Pace(), steady
        )
        bare, kept = costs.values()
        rows.append([f"{count:,}", f"{bare:.2f}", f"{kept:.2f}", f"{kept / bare:.2f}"])
    table("The journal in a steady pool", ["Drones", "Without", "With", "Ratio"], rows)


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
            if costs
        ),
    )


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
    starts: Annotated[int, typer.Option(help="Runs of the command's help.")] = 21,
) -> None:
    """Measure on a throw-away pool. A count of 0 leaves its part out."""
    print(
        f"HTCondor {installation.find().version}, Python {platform.python_version()},"
        f" {os.cpu_count()} cores ({platform.machine()})."
    )
    results = {
        f"{count:,}{'' if tagged else ' untagged'}": (
            count,
            measure(count, tagged=tagged),
        )
        for count in filter(None, size)
        for tagged in (True, False)
    }
    sweeps = {case: result.site for case, (_, result) in results.items()}
    for case, (_, result) in results.items():
        sweeps[f"{case}, a task each"] = result.task_each
        sweeps[f"{case}, a new task each"] = result.burst
    cost_table("Status sweep", sweeps, "schedd")
    for case, (_, result) in results.items():
        if result.stock_failures:
            print(f"\nAt {case}, {result.stock_failures:,} of stock's calls failed.")
    overlay = {case: result.overlay for case, (_, result) in results.items()}
    cost_table("Overlay: status and ratios", overlay, "collector")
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
