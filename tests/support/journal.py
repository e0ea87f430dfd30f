"""A journal that holds only the orders, for tests that need no file"""

import sqlite3
from contextlib import suppress


class OrdersOnly:
    """In place of the journal's ``Writer``"""

    fingerprint = ""

    def __init__(self, orders):
        self.orders = orders

    def write(self, batch, at, offset, lost, moves, present):
        self.orders[:] = [moves.get(order, order) for order in self.orders]

    def read_orders(self, after):
        return None

    def read_causes(self):
        return {}

    def is_due(self, at):
        return False


def connect_without_sync(*arguments, connect=sqlite3.connect, **options):
    """The waits for the disk would take most of the time of a test."""
    connection = connect(*arguments, **options)
    with suppress(sqlite3.OperationalError):  # The file is locked.
        connection.execute("PRAGMA synchronous = OFF")
    return connection
