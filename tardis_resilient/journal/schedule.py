"""Says which orders are in force, also when the date jumps. It does not use the file.

The date *jumps* when it moves against ``clock.now``. That happens at a step of the
machine's clock, and after each standstill of the daemon. The rule is:

- An order that is in force runs on ``clock.now``. So its end moves with each jump.
- An order that is planned keeps its dates.
- An order that is over stays over.

The daemon writes the moved times into the journal, where the commands and the daemon's
next run read them.
"""

from collections.abc import Sequence

from ..core.orders import Order, OrderKind

#: A jump of fewer seconds than this is an inexact reading of the two clocks.
SMALLEST_JUMP = 1


class Schedule:
    """The orders as one run of the daemon follows them.

    An *offset* is the date minus ``clock.now``. A jump is a change of the offset.
    """

    def __init__(self, offset: float):
        self._offset = offset
        #: The orders of the last update, with their moved times.
        self._orders: Sequence[Order] = ()
        #: The moves that the journal lacks: the moved order, by the stored order.
        self.moves: dict[Order, Order] = {}
        #: For each moved order, the order as it was given.
        self._as_given: dict[Order, Order] = {}
        #: For each order, the offset at which we have first read it or last moved it.
        self._offsets: dict[Order, float] = {}
        #: The keys of the orders that have been in force.
        self._begun: set[tuple[OrderKind, str, float]] = set()

    def in_force(self, now: float) -> list[Order]:
        """Return the orders that are in force at this time of ``clock.now``.

        Each has the times with which it was given. So the core does not take an order
        that has moved for a new order.
        """
        orders = [o for o in self._orders if o.starts <= now + self._offset < o.ends]
        self._begun.update(map(_key, orders))
        return [self._as_given.get(order, order) for order in orders]

    def end_of(self, pause: Order, now: float) -> float:
        """Return the date at which a pause in force ends, with all that follow it."""
        end = now + self._offset
        for order in sorted(self._orders, key=lambda order: order.starts):
            if (
                order.pauses(pause.kind, pause.site)
                and order.starts <= end < order.ends
            ):
                end = order.ends
        return end

    def needs_orders_after(self, now: float, offset: float) -> float:
        """Return a date such that ``update`` needs no order that has ended by then."""
        stored_ends = (order.ends - SMALLEST_JUMP for order in self.moves)
        return min(now + offset, now + self._offset, *stored_ends)

    def take_over(self, alive: float, now: float) -> None:
        """Follow a run of the daemon that last wrote at the date ``alive``.

        If that date lies ahead, the clock has been set back since. A date in the past
        tells us nothing, because the daemon may have been down for that long.
        """
        self._offset = max(self._offset, alive - now)

    def update(self, stored: Sequence[Order], now: float, offset: float) -> list[Order]:
        """Take in the journal's orders. Return the orders in force that have moved."""
        jumped = abs(offset - self._offset) >= SMALLEST_JUMP
        orders, moved = {}, []
        for row in dict.fromkeys(stored):
            order = self.moves.get(row, row)
            if jumped and self._has_to_move(order, now, offset):
                order = self._move(order, now, offset)
                if order.ends > now + offset:
                    moved.append(order)
            self._offsets.setdefault(order, offset)
            orders[row] = order
        self.moves = {row: order for row, order in orders.items() if order != row}
        self._orders, self._offset = list(orders.values()), offset
        return moved

    def _has_to_move(self, order: Order, now: float, offset: float) -> bool:
        """Return whether the order follows the jump to this new offset."""
        old_date, new_date = now + self._offset, now + offset
        was_in_force = order.starts <= old_date < order.ends
        has_begun = _key(order) in self._begun
        step_back_revives_it = has_begun and new_date < order.ends <= old_date
        if order in self._offsets:
            # We knew the order before the jump. If the date only comes back from a jump
            # that the order did not follow, the order's dates are right again. So a
            # planned order that a wrong date has begun is planned again.
            comes_back = self._offsets[order] - SMALLEST_JUMP < offset < self._offset
            return (was_in_force or step_back_revives_it) and not comes_back
        if has_begun:
            # We knew the order with another end, so ``resume`` has just ended it.
            return step_back_revives_it
        # The order is new. If it was given after a step back, its dates are right.
        given_after_step_back = order.starts <= new_date < old_date
        return was_in_force and not given_after_step_back

    def _move(self, order: Order, now: float, offset: float) -> Order:
        """Return the order with its end moved. Its start moves only if it has to."""
        jump = offset - self._offset
        moved = order._replace(ends=order.ends + jump)
        if order.starts >= min(now + offset, moved.ends):
            moved = moved._replace(starts=order.starts + jump)
        self._as_given[moved] = self._as_given.pop(order, order)
        self._offsets.pop(order, None)
        self._begun.add(_key(moved))
        return moved


def _key(order: Order) -> tuple[OrderKind, str, float]:
    """Return what stays the same when ``resume`` ends the order."""
    return order.kind, order.site, order.starts
