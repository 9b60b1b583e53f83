"""The one implementation of each operation. Routes, pages and commands all call these."""

from airlock.console.operations.administering import Administering
from airlock.console.operations.intervening import Intervening
from airlock.console.operations.learning import Learning
from airlock.console.operations.publishing import Publishing
from airlock.console.operations.reviewing import Reviewing


class Operations(Publishing, Reviewing, Intervening, Learning, Administering):
    pass
