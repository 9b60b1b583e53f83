"""Responses that are one page of a list: how to tell, and where the next page is."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

from yarl import URL

from airlock.adapters.facts import rows
from airlock.adapters.facts.credentials import RequestAuth
from airlock.contract.agent_keys.facts import Fact, Http
from airlock.contract.cel.gaps import ONE_PAGE
from airlock.contract.cel.scope import Rows, Unknown
from airlock.domain.flow import Json
from airlock.domain.values import MAX_DEPTH, value_at

MAX_PAGES = 100

# Names are compared in lower case, with only their letters.
_PAGING_OBJECTS = {"pagination", "paging", "pageinfo", "page", "pages", "cursor", "cursors"}
_OTHER_OBJECTS = {"meta", "metadata", "responsemetadata", "links"}
_HAS_MORE = re.compile(r"has(more\w*|next(page)?)|more(results|records|items\w*|available)?")
_IS_CUT = {"truncated", "istruncated", "incompleteresults"}
_IS_LAST = {"islast", "islastpage", "lastpage", "last"}
_NEXT = re.compile(
    r"(odata|x)?next(page|records)?(url|uri|link|href|cursor|token|offset|marker|key|number)?"
    r"|(next)?continuation(token)?|lastevaluatedkey"
)
_CURSORS = {"cursor", "pagetoken", "paginationtoken"}
_TOKEN = re.compile("cursor|token|marker|key|continuation")
_TOTAL = re.compile(r"x?total(count|size|results|items|elements|entries|records|rows)|odatacount")
_COUNTS_OR_SUMS = {"total", "count", "totalitems", "totalsize"}
_POSITIONS = {"offset", "skip", "page", "currentpage", "pagenumber", "perpage", "pagesize", "startat", "maxresults"}
_WRAPPING = re.compile(
    r"(has|next|prev)\w*|total(items|size|pages)?|count|limit|size|start|ok|success|done|message|errors?"
    r"|object|kind|requestid|data|result|embedded|meta|links"
)
_WELL = ("ok", "OK", "success", 0, 200)
_RANGE = re.compile(r"\d+-\d+/(\d{1,18})$")
_LINK = re.compile(r"""<([^>]*)>((?:"[^"]*"|[^<"])*)""")
_REL_NEXT = re.compile(r""";\s*rel\s*=\s*(?:["'](?:[^"']*\s)?)?next(?![\w-])""", re.I)
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_ADDRESS = re.compile(r"https?://|[/?]|[\w./-]+\?\w", re.I)


class Page(NamedTuple):
    document: Any
    """Its JSON, or None when there is no such thing."""
    headers: Mapping[str, str]
    access: RequestAuth
    path: str
    error: Any = None
    """The JSON with which the server said that there is no such thing."""


class _Marks(NamedTuple):
    """What a response says of the rest of its list."""

    address: str | None
    more: str | None
    """The mark that says there is another page."""
    total: int

    def leave_out_some(self, count: int) -> bool:
        return self.more is not None or self.total > count


def read(fact: Fact, path: str, get: Callable[[str], Page]) -> Rows:
    """The whole fact, from as many pages as it has. Raises Unknown."""
    assert isinstance(fact.source, Http)
    page, pick = get(path), fact.source.pick
    if not fact.many:
        if page.document is not None and (more := _marks([], [], page.headers).more):
            raise Unknown(f"its response has more pages ({more}); a list needs `pick` and `many`")
        return rows.of_data(fact, rows.picked(fact, _with_gaps(page.document)))
    if page.document is None:
        return None
    found: list[Json] = []
    asked, total = {page.access.url(path)}, 0
    while True:
        if not isinstance(listed := rows.picked(fact, page.document), list):
            if len(asked) > 1:
                raise Unknown(f"its page {len(asked)} has no list")
            return rows.of_data(fact, listed)
        found += _with_gaps(listed)
        marks = _marks(listed, [value_at(page.document, pick[:depth]) for depth in range(len(pick))], page.headers)
        total = max(total, marks.total)
        if len(found) > fact.many or not (marks.more or total > len(found)):
            return rows.of_data(fact, found)
        if marks.address is None:
            said = marks.more or f"{len(found):,} rows of {total:,}"
            raise Unknown(f"its response has more pages ({said}), and gives no address for the next")
        if (url := page.access.url(path := _path_to(marks.address, page))) in asked:
            raise Unknown("its next page is one that has been read already")
        if len(asked) == MAX_PAGES:
            raise Unknown(f"it has more than {MAX_PAGES} pages; ask for larger ones")
        asked.add(url)
        page = get(path)


def _path_to(address: str, page: Page) -> str:
    """The connection's credentials go with the request, so it must stay under the connection's base URL."""
    try:
        base = URL(page.access.url(""), encoded=True)
        url = URL(urljoin(page.access.url(page.path), address), encoded=True)
        is_inside = (url.scheme, (url.raw_host or "").lower(), url.port) == (base.scheme, base.raw_host, base.port)
    except ValueError:
        raise Unknown("the address of its next page is not a URL") from None
    if not is_inside or not f"{url.raw_path}/".startswith(base.raw_path) or ".." in unquote(url.raw_path).split("/"):
        raise Unknown("its next page is outside its connection's base_url")
    return url.raw_path[len(base.raw_path) :] + (f"?{url.raw_query_string}" if url.raw_query_string else "")


def _with_gaps(value: Any, around: Sequence[Json] = (), depth: int = 0) -> Any:
    """Put a gap in the place of each list that the objects around it say is only a page."""
    if depth > MAX_DEPTH or not isinstance(value, dict | list):
        return value
    if isinstance(value, dict):
        return {key: _with_gaps(part, (*around, value), depth + 1) for key, part in value.items()}
    if around and _marks(value, around, {}).leave_out_some(len(value)):
        return ONE_PAGE
    return [_with_gaps(item, (), depth + 1) for item in value]


def _marks(listed: list[Any], around: Sequence[Any], headers: Mapping[str, str]) -> _Marks:
    """`around` are the objects that hold the list."""
    said = [entry for each in around if isinstance(each, dict) for entry in _entries(each, listed)]
    said += [(_plain(name), _typed(value)) for name, value in headers.items() if name.startswith("x-")]
    if (part := _RANGE.search(sent := headers.get("content-range", ""))) and not sent.startswith("bytes"):
        said.append(("totalcount", int(part[1])))
    total = max((value for name, value in said if _TOTAL.fullmatch(name) and type(value) is int), default=0)
    for address, parameters in _LINK.findall(headers.get("link", "")):
        if _REL_NEXT.search(parameters):
            return _Marks(address, "a Link header", total)
    flags = {
        name: bool(value) != (name in _IS_LAST)
        for name, value in said
        if (_HAS_MORE.fullmatch(name) and value in (0, 1)) or (name in _IS_LAST and type(value) is bool)
    }
    flags |= {name: True for name, value in said if name in _IS_CUT and value is True}
    if flags and not any(flags.values()):  # some APIs give a cursor on the last page too
        return _Marks(None, None, total)
    nexts = {name: value for name, value in said if _NEXT.fullmatch(name) and value}
    cursors = [name for name, value in said if _is_a_cursor(name, value)]
    numbers = {name: value for name, value in said if type(value) is int}
    page = next((numbers[name] for name in ("page", "currentpage", "pagenumber") if name in numbers), None)
    last = next((numbers[name] for name in ("totalpages", "pagecount", "lastpage", "pages") if name in numbers), 0)
    more = [*(name for name, says_more in flags.items() if says_more), *nexts, *cursors]
    more += [f"page {page} of {last}"] * (page is not None and max(page, 1) < last)  # some count from 0
    return _Marks(
        next(filter(None, (_address_in(v) for name, v in nexts.items() if not _TOKEN.search(name))), None),
        next(iter(more), None),
        total,
    )


def _entries(holder: Json, listed: list[Any], is_paging: bool = False, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Its keys and values, and those of the objects in it that describe a page. Less what is only data."""
    named = {_plain(key): _typed(value) for key, value in holder.items()}
    is_a_page = is_paging or not _POSITIONS.isdisjoint(named) or named.get("limit") == len(listed) > 0
    for name, value in named.items():
        if name in _COUNTS_OR_SUMS:
            if type(value) is int and (is_a_page or _counts_rows(name, named, listed)):
                yield "totalcount", value
        elif name != "next" or is_a_page or not _is_data(value):
            yield name, value
        if isinstance(value, dict) and name in _PAGING_OBJECTS | _OTHER_OBJECTS and depth < 2:
            yield from _entries(value, listed, name in _PAGING_OBJECTS or name == "meta", depth + 1)
        elif isinstance(value, list) and name in ("links", "link"):
            links = (each for each in value if isinstance(each, dict))
            yield from (("next", each) for each in links if "next" in (each.get("rel"), each.get("relation")))


def _is_a_cursor(name: str, value: Any) -> bool:
    if name == "offset":  # a number is where this page starts, and +01:00 is a time zone
        return type(value) is str and value[:1].isalnum()
    return name in _CURSORS and type(value) in (str, int) and bool(value)


def _is_data(following: Any) -> bool:
    """Whether a bare `next` is a day, or something that has one, such as the next payment."""
    if not isinstance(following, dict):
        return isinstance(following, str) and _DAY.fullmatch(following) is not None
    has_a_day = any(_is_data(value) for value in following.values() if isinstance(value, str))
    return has_a_day and not _address_in(following)


def _counts_rows(name: str, holder: Json, listed: list[Any]) -> bool:
    """Whether a total with no page's size or position beside it counts the list's rows. It may be money, or pieces."""
    total, limit = holder[name], holder.get("limit")
    lists = [listed, *(value for value in holder.values() if isinstance(value, list))]
    only_wraps = all(
        _WRAPPING.fullmatch(key) or isinstance(value, list) or (key in ("status", "code") and value in _WELL)
        for key, value in holder.items()
    )
    is_a_sum = any(_is_a_sum(total, each) for each in lists)
    if name not in ("total", "count"):
        return only_wraps or not is_a_sum
    if is_a_sum or (not listed and total in map(len, lists)):
        return False
    if type(limit) is not int:
        return only_wraps
    # The list is shorter than its limit. That may be a credit limit, or the server may have a lower one of its own.
    has_a_round_length = len(listed) >= 10 and len(listed) % 5 == 0
    return has_a_round_length or (only_wraps and total > limit)


def _is_a_sum(total: int, listed: list[Any]) -> bool:
    sums: dict[str, Decimal] = defaultdict(Decimal)
    for column, cell in (item for row in listed if isinstance(row, dict) for item in row.items()):
        if type(cell) in (int, float, Decimal) and not _plain(column).endswith("id"):
            sums[column] += Decimal(str(cell))
    return total in sums.values()


def _typed(value: Any) -> Any:
    """Headers, and some APIs, give counts and flags as text."""
    if type(value) is not str:
        return value
    return int(value) if value.isdecimal() and len(value) < 19 else {"true": True, "false": False}.get(value, value)


def _address_in(value: Any) -> str | None:
    if isinstance(value, dict):
        value = next((value[key] for key in ("href", "url", "uri", "link") if key in value), None)
    return value if isinstance(value, str) and _ADDRESS.match(value) else None


def _plain(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())
