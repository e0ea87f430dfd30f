"""The table of orders: the commands write it, and the daemon reads it"""

import json
from collections.abc import Iterable
from contextlib import suppress
from sqlite3 import Connection

from ..core.orders import Order, OrderKind
from .decisions import storable

_COLUMNS = "kind, site, starts, ends, given_by, note, drones"


def ending_after(journal: Connection, moment: float) -> list[Order]:
    """Without the kinds that a later release has added"""
    query = f"SELECT {_COLUMNS} FROM orders WHERE ends > ? ORDER BY starts, id"
    orders = []
    for kind, site, starts, ends, by, note, drones in journal.execute(query, [moment]):
        with suppress(ValueError, TypeError):
            times, uuids = (float(starts), float(ends)), tuple(json.loads(drones))
            orders.append(Order(OrderKind(kind), site, *times, by, note, uuids))
    return orders


def pauses_ending_after(journal: Connection, moment: float) -> list[Order]:
    return [o for o in ending_after(journal, moment) if o.kind is not OrderKind.DRAIN]


def give(journal: Connection, orders: Iterable[Order]) -> None:
    for kind, site, starts, ends, by, note, drones in orders:
        texts = storable(by), storable(note), json.dumps(drones)
        journal.execute(
            f"INSERT INTO orders ({_COLUMNS}) VALUES (?,?,?,?,?,?,?)",
            (kind.value, site, starts, ends, *texts),
        )


def lift(journal: Connection, order: Order, moment: float) -> None:
    """End it then. One that has not begun leaves no trace."""
    journal.execute(
        "UPDATE orders SET ends = ? WHERE (kind, site, starts, ends) = (?,?,?,?)",
        (moment, order.kind.value, order.site, order.starts, order.ends),
    )
    journal.execute("DELETE FROM orders WHERE ends <= starts")
