"""Answers that the browser saves as files."""

from collections.abc import AsyncIterator

from fastapi import Response
from fastapi.responses import StreamingResponse


def download(content: bytes | str, name: str, media_type: str) -> Response:
    """The name must need no escaping."""
    return Response(content, headers=_headers(name), media_type=media_type)


async def streamed(chunks: AsyncIterator[bytes], name: str, media_type: str) -> Response:
    """An error in the first chunk is shown. A later one breaks the connection, so the download fails visibly."""
    first = await anext(chunks)

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for chunk in chunks:
            yield chunk

    return StreamingResponse(whole(), headers=_headers(name), media_type=media_type)


def _headers(name: str) -> dict[str, str]:
    disposition = f'attachment; filename="{name}"'
    return {"Content-Disposition": disposition, "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
