"""Reads and writes the table of orders, which are an operator's pauses and drains.

All times are seconds since the epoch.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from sqlite3 import Connection

from ..core.orders import Order, OrderKind
from .decisions import storable

_COLUMNS = "kind, site, starts, ends, given_by, note, drones"
_IS_ORDER = "(kind, site, starts, ends) = (?,?,?,?)"


def ending_after(journal: Connection, moment: float) -> list[Order]:
    """Return the orders that are in force at ``moment`` or later, by their start.

    Skip a row that is damaged, or whose kind only a newer release knows.
    """
    query = f"SELECT {_COLUMNS} FROM orders WHERE ends > ? ORDER BY starts, id"
    orders = []
    for kind, site, starts, ends, by, note, drones in journal.execute(query, [moment]):
        with suppress(ValueError, TypeError):
            starts, ends, uuids = float(starts), float(ends), tuple(json.loads(drones))
            orders.append(Order(OrderKind(kind), site, starts, ends, by, note, uuids))
    return orders


def pauses_ending_after(journal: Connection, moment: float) -> list[Order]:
    """Return the same as ``ending_after``, without the drains."""
    return [o for o in ending_after(journal, moment) if o.kind is not OrderKind.DRAIN]


def give(journal: Connection, orders: Iterable[Order]) -> None:
    """Store new orders. The daemon follows them after its next read."""
    for kind, site, starts, ends, by, note, drones in orders:
        by, note = storable(by), storable(note)
        journal.execute(
            f"INSERT INTO orders ({_COLUMNS}) VALUES (?,?,?,?,?,?,?)",
            (kind.value, site, starts, ends, by, note, json.dumps(drones)),
        )


def move(journal: Connection, moves: Mapping[Order, Order]) -> None:
    """Give each order the times of its moved copy, unless it has been lifted since."""
    for order, moved in moves.items():
        journal.execute(
            f"UPDATE orders SET starts = ?, ends = ? WHERE {_IS_ORDER}",
            (moved.starts, moved.ends, *_identity(order)),
        )


def lift(journal: Connection, order: Order, moment: float) -> None:
    """End an order at ``moment``. Delete the order if it has not begun by then."""
    journal.execute(
        f"UPDATE orders SET ends = ? WHERE {_IS_ORDER}", (moment, *_identity(order))
    )
    journal.execute("DELETE FROM orders WHERE ends <= starts")


def _identity(order: Order) -> tuple[object, ...]:
    """Return the values for ``_IS_ORDER``."""
    return order.kind.value, order.site, order.starts, order.ends
