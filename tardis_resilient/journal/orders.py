"""Reads and writes the table of orders, which are an operator's pauses and drains.

All times are seconds since the epoch.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from sqlite3 import Connection

from ..core.orders import Order, OrderKind
from .decisions import storable

_COLUMNS = "kind, site, starts, ends, given_by, note, drones, id"


def ending_after(journal: Connection, moment: float) -> list[Order]:
    """Return the orders that are in force at ``moment`` or later, by their start.

    Skip a row that is damaged, or whose kind only a newer release knows.
    """
    query = f"SELECT {_COLUMNS} FROM orders WHERE ends > ? AND ends > starts"
    rows = journal.execute(f"{query} ORDER BY starts, id", [moment])
    orders = []
    for kind, site, starts, ends, by, note, drones, number in rows:
        with suppress(ValueError, TypeError):
            starts, ends, uuids = float(starts), float(ends), tuple(json.loads(drones))
            orders.append(
                Order(OrderKind(kind), site, starts, ends, by, note, uuids, number)
            )
    return orders


def pauses_ending_after(journal: Connection, moment: float) -> list[Order]:
    """Return the same as ``ending_after``, without the drains."""
    return [o for o in ending_after(journal, moment) if o.kind is not OrderKind.DRAIN]


def give(journal: Connection, orders: Iterable[Order]) -> None:
    """Store new orders. An order keeps its id, if it has one and that id is free."""
    for kind, site, starts, ends, by, note, drones, number in orders:
        by, note = storable(by), storable(note)
        journal.execute(
            f"INSERT INTO orders ({_COLUMNS}) VALUES"
            " (?,?,?,?,?,?,?, (SELECT ? EXCEPT SELECT id FROM orders))",
            (kind.value, site, starts, ends, by, note, json.dumps(drones), number),
        )


def move(journal: Connection, moves: Mapping[Order, Order]) -> None:
    """Give each order the times of its moved copy, unless it has been lifted since."""
    for order, moved in moves.items():
        journal.execute(
            "UPDATE orders SET starts = ?, ends = ?"
            " WHERE (kind, site, starts, ends) = (?,?,?,?)",
            (
                moved.starts,
                moved.ends,
                order.kind.value,
                order.site,
                order.starts,
                order.ends,
            ),
        )


def lift(journal: Connection, order: Order, moment: float) -> None:
    """End an order at ``moment``. If it has not begun by then, it is never in force.

    We never delete the row here, because SQLite would give its id to the next order.
    """
    journal.execute(
        "UPDATE orders SET starts = min(starts, ?1), ends = ?1 WHERE id = ?2",
        (moment, order.id),
    )


def fingerprint(journal: Connection) -> str:
    """Return a text that changes whenever an order is given or lifted."""
    return repr(journal.execute("SELECT max(id), total(ends) FROM orders").fetchone())
