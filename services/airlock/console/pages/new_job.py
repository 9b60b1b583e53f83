"""Starts a job from an uploaded file."""

import asyncio
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import Response

from airlock.console.pages import uploads
from airlock.console.pages.forms import limits_in
from airlock.console.pages.submissions import go_to, pages
from airlock.console.pages.visit import ByOperator, Visit
from airlock.contract.files.reading import MIB
from airlock.domain.errors import AirlockError, UsageError
from airlock.domain.repeats import OnRepeats
from airlock.operations.events import list_event_types
from airlock.operations.jobs import from_a_file
from airlock.operations.jobs.starting import Start
from airlock.pipeline.intake.files import EventFile

router = pages("/t/{tenant}/new-job")

_SUFFIX = re.compile(r"\.[A-Za-z]{1,8}\Z")
_REPEATS = {each.value: each for each in OnRepeats}


@router.get("")
async def new_job(visit: ByOperator) -> Response:
    types = await list_event_types(visit.api, visit.tenant)
    return visit.show("new_job.html", types=types, most_mib=uploads.MAX_FILE_BYTES // MIB)


@router.post("")
async def start(visit: ByOperator) -> Response:
    try:
        name, warnings = await _start(visit)
    except AirlockError as error:
        return await new_job(visit.refused(error))
    return go_to(visit.url(f"jobs/{name}"), " ".join([f"{name} has started.", *warnings]), is_a_warning=bool(warnings))


async def _start(visit: Visit) -> tuple[str, list[str]]:
    """Returns the job's name, and the warnings about its file."""
    form, upload, types = visit.form, visit.upload, await list_event_types(visit.api, visit.tenant)
    name, limits = form.get("name", "").strip(), limits_in(form)
    from_a_file.check(request := Start(name=name, again="again" in form, by=visit.session.name, **limits))
    if not (upload and upload.file_name):
        raise UsageError("choose a file")
    suffix = _SUFFIX.search(upload.file_name)  # it tells the format, and is all of the name that reaches the disk
    folder = TemporaryDirectory(prefix="airlock-")
    try:
        await upload.save(copy := Path(folder.name, f"upload{suffix[0] if suffix else ''}"))
        event_type, id_column = form.get("type") or None, form.get("id", "").strip() or None
        file = await asyncio.to_thread(EventFile, copy, types, event_type, id_column, upload.file_name)
        if not file.count:  # it would use up the name
            raise UsageError(f"{file.name} has no rows")
        await from_a_file.start_from(visit.api, visit.tenant, file, request, _REPEATS.get(form.get("repeats", "")))
    finally:
        await asyncio.to_thread(folder.cleanup)
    return name, file.warnings
