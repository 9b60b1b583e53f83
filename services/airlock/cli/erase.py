"""`airlock erase`."""

from airlock.cli.connection import connect, tenant_of
from airlock.cli.output import counted, json_lines, notice, say
from airlock.control.erasure import Erasure
from airlock.flow.errors import AirlockError, UsageError
from airlock.flow.values import signed
from airlock.settings import Settings


async def erase_subject(settings: Settings, order: Erasure, as_json: bool) -> None:
    if not order.dry_run and not (order.by and order.reason):
        raise UsageError("to erase, sign with --as NAME --reason TEXT; or try it first with --dry-run")
    for what in ("field", "value", "by", "reason"):
        signed(what, getattr(order, what) or "-")
    async with connect(settings) as api:
        erased = await api.erase(await tenant_of(api, settings), order)
    if as_json:
        json_lines([erased])
    else:
        say(f"{'Would erase' if order.dry_run else 'Erased'} the data of {counted(erased.flows, 'flow')}.")
    if not (erased.flows or erased.unfinished):
        notice(f"warning: no event has that value in {order.field}. Is the field spelled as the events have it?")
    if erased.unfinished:
        raise AirlockError(
            f"{counted(erased.unfinished, 'flow')} still waiting, and left whole. "
            f"Answer or cancel each, then erase again:\n{' '.join(erased.unfinished_dfids)}"
        )
