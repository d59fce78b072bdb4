"""Tells whether a call's threads and tasks have called a model for other calls, as a worker or a batcher does."""

import itertools
from collections.abc import Callable
from contextvars import ContextVar

now = itertools.count(1).__next__  # Only the order of events matters.


class Branch:
    """A call's own thread or task, which is its root, or one that it started."""

    asked = answered = 0  # When the latest call to a model, in it or below it, began and ended.
    is_shared = False  # Of a root: its call has served another, or been served by one.
    has_helpers = False  # Of a root: a branch below it has called a model.
    is_worker = False  # It has taken another call's job, so what it waits for is not for its root.
    is_alive: Callable[[], bool] = bool

    def __init__(self, parent: "Branch | None" = None, *, is_thread: bool = False) -> None:
        self.parent, self.is_thread, self.began = parent, is_thread, now()
        self._root: Branch | None = parent and parent.root

    @property
    def root(self) -> "Branch":
        return self._root or self

    def note_answer(self, asked: int) -> None:
        each: Branch | None = self
        while each:
            each.asked, each.answered = asked, now()
            if each.parent:
                _helpers.add(each)
                self.root.has_helpers = True
            each = each.parent

    def hand_over(self, waiting: "Branch") -> None:
        """It ends a wait in another branch. If a model has answered it meanwhile, that may be what it passes on."""
        if waiting.root is not self.root and not waiting.is_worker and self.answered > waiting.root.began:
            self.root.is_shared = waiting.root.is_shared = True

    def ends_shared(self) -> bool:
        """Of a root. It also finds a worker that hands nothing over, because its results are polled for."""
        if not _helpers:
            return self.is_shared
        helpers = _helpers.copy()
        alive = {each for each in helpers if each.is_alive()}
        _helpers.difference_update(helpers - alive)
        meanwhile = [each for each in alive if each.asked > self.began]
        if self.is_shared or any(each.root is self for each in meanwhile):
            return True
        # Frameworks run each case in tasks of its own, so a task is suspected only by a call that asked no model.
        return any(not self.asked or (each.is_thread and not self.has_helpers) for each in meanwhile)


branch: ContextVar[Branch | None] = ContextVar("branch", default=None)
_helpers: set[Branch] = set()  # Those other than roots that have called a model, and may be running.
