"""Reads a form that ends with a file. Its fields come first, so that it can be refused before the file is read."""

import asyncio
from collections.abc import AsyncIterator
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path

from fastapi import Request
from starlette.requests import ClientDisconnect

from airlock.console.wire import TooLarge
from airlock.contract.files.reading import MIB
from airlock.domain.errors import Unavailable, UsageError

MAX_FILE_BYTES = 512 * MIB
_MAX_FIELD_BYTES = 64 * 1024
"""For all the fields together, with their headers."""
_CUT_SHORT = "the upload was cut short, so nothing was done"


class Upload:
    """The body of a multipart/form-data request."""

    def __init__(self, request: Request) -> None:
        if not (boundary := _headers(f"content-type: {request.headers['content-type']}").get_boundary()):
            raise UsageError("the form names no boundary between its parts")
        self.file_name = ""
        """As the browser gave it, for messages only. Empty if no file was chosen."""
        self._delimiter = b"\r\n--" + boundary.encode()
        self._chunks, self._unread = request.stream(), b"\r\n"
        self._declared = int(request.headers.get("content-length", 0))
        self._room_for_fields = _MAX_FIELD_BYTES

    async def fields(self) -> dict[str, str]:
        """Those before the file. Raises ValueError for one that is not UTF-8."""
        found: dict[str, str] = {}
        await self._text_until(self._delimiter)
        while not await self._has_ended():
            headers = _headers((await self._text_until(b"\r\n\r\n")).lstrip())
            if (file_name := headers.get_filename()) is not None:
                self.file_name = file_name.replace("%22", '"')[-255:]
                break
            found[str(headers.get_param("name", "", "content-disposition"))] = await self._text_until(self._delimiter)
        return found

    async def save(self, path: Path) -> None:
        """Raises TooLarge at once if the request says that it is, and otherwise when the limit is passed."""
        too_large = TooLarge(
            f"{self.file_name} is larger than {MAX_FILE_BYTES // MIB} MiB; start it with `airlock job start`"
        )
        if self._declared > MAX_FILE_BYTES + _MAX_FIELD_BYTES:
            raise too_large
        try:
            with await asyncio.to_thread(path.open, "wb") as file:
                async for piece in self._until(self._delimiter):
                    if file.tell() + len(piece) > MAX_FILE_BYTES:
                        raise too_large
                    await asyncio.to_thread(file.write, piece)
        except OSError as error:
            raise Unavailable(f"{self.file_name} cannot be stored in the temporary folder: {error.strerror}") from None
        if not await self._has_ended():  # a limit that came after the file would be ignored
            raise UsageError("the file must be the form's last part, so nothing was done")

    async def _text_until(self, mark: bytes) -> str:
        text = b""
        async for piece in self._until(mark):
            if len(text := text + piece) > self._room_for_fields:
                raise TooLarge(f"the form's fields are larger than {_MAX_FIELD_BYTES // 1024} KiB")
        self._room_for_fields -= len(text) + len(mark)
        return text.decode()

    async def _until(self, mark: bytes) -> AsyncIterator[bytes]:
        while (end := self._unread.find(mark)) < 0:
            # The last bytes may be the start of the mark.
            piece, self._unread = self._unread[: -len(mark)], self._unread[-len(mark) :]
            yield piece
            await self._read_more()
        piece, self._unread = self._unread[:end], self._unread[end + len(mark) :]
        yield piece

    async def _has_ended(self) -> bool:
        """Just after a delimiter: whether it was the last."""
        while len(self._unread) < 2:
            await self._read_more()
        return self._unread.startswith(b"--")

    async def _read_more(self) -> None:
        try:
            self._unread += await anext(self._chunks)
        except (StopAsyncIteration, ClientDisconnect):
            raise UsageError(_CUT_SHORT) from None


def upload_in(request: Request) -> Upload | None:
    is_one = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
    return Upload(request) if is_one else None


def _headers(written: str) -> Message:
    return HeaderParser().parsestr(written)
