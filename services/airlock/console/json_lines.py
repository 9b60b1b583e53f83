"""A job's results as JSON Lines."""

from collections.abc import AsyncIterator

from msgspec.structs import asdict

from airlock.domain.codec import encode
from airlock.operations.jobs.results import ResultPage, RowResult


async def results_as_json_lines(pages: AsyncIterator[ResultPage]) -> AsyncIterator[bytes]:
    async for page in pages:
        yield b"".join(map(_line, page.rows))


def _line(result: RowResult) -> bytes:
    """A row that is pending has no record yet, and a null status."""
    outcome = asdict(result.record) if result.record else {"event_id": result.id, "status": None, "reason": None}
    return encode(outcome | {"row": result.row, "input": result.input}) + b"\n"
