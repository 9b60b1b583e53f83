"""Templates, and the headers that go with every page. Whatever a template is given is escaped."""

from base64 import b64encode
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from fastapi import Response
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from airlock.console.pages import forms, words
from airlock.domain.codec import encode
from airlock.domain.signatures import signature

_AGES = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


def render(template: str, status: int = 200, /, **values: Any) -> Response:
    page = _templates().get_template(template).render(values)
    return Response(page.encode(errors="replace"), status, _headers(), media_type="text/html")


@cache
def _inline(name: str) -> str:
    return files(__package__).joinpath("templates", name).read_text(encoding="utf-8")


@cache
def _headers() -> dict[str, str]:
    style, script = (b64encode(sha256(_inline(name).encode()).digest()).decode() for name in ("style.css", "script.js"))
    policy = f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:"
    policy += "; form-action 'self'; base-uri 'none'"
    return {
        "Content-Security-Policy": f"{policy}; frame-ancestors 'none'",
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }


@cache
def _templates() -> Environment:
    loader = PackageLoader("airlock.console.pages")
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.globals |= {"style": Markup(_inline("style.css")), "script": Markup(_inline("script.js")), "forms": forms}
    templates.globals |= {"words": words, "signature": signature}
    templates.filters |= {"shown": _shown, "number": _number, "percent": _percent}
    templates.filters |= {"time": _time, "age": _age, "duration": _duration}
    return templates


def _shown(value: object) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _age(moment: datetime, now: datetime) -> str:
    return _duration((now - moment).total_seconds())


def _duration(seconds: float) -> str:
    return next((f"{seconds // size:.0f} {unit}" for unit, size in _AGES if seconds >= size), "0 s")


def _number(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}" if abs(value) >= 100_000 else f"{value:,.6g}"


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}".replace(".0%", "%")
