"""The pages of jobs: their failures, controls and results, and starting one from a file."""

import csv
import html
import io
import json
import re
import socket
import tempfile

import pytest

from airlock.console.pages import uploads
from airlock.operations.jobs.failures import job_failures_by_cause, job_failures_of_a_cause
from airlock.operations.jobs.viewing import list_jobs
from tests.support.jobs import Jobs
from tests.support.shop import claim, event

ROWS = "id,text,customer,order,cents\r\n" + "".join(f"r{n},=Hello,c1,o{n},{n}00\r\n" for n in range(1, 5))


class Browser:
    def __init__(self, console, role):
        self.client, form = console.signed_in(console.key(role, name="Someone"))
        self.proof = {"proof": form["proof"]}

    def read(self, path):
        answer = self.client.get(path if path.startswith("/") else f"/t/acme/{path}")
        assert answer.status_code == 200, answer.text
        return main_of(answer)

    def send(self, path, **fields):
        return self.client.post(f"/t/acme/{path}", data=self.proof | fields)

    def upload(self, content=ROWS, file_name="March.CSV", **fields):
        fields = self.proof | {"name": "march"} | fields
        return self.client.post("/t/acme/new-job", data=fields, files={"file": (file_name, content.encode())})


def main_of(answer):
    return html.unescape(answer.text.partition("<main")[2])


@pytest.fixture
def spool(tmp_path, monkeypatch):
    (folder := tmp_path / "spool").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def browser(console):
    console.pipeline.apply()
    return Browser(console, "operator")


@pytest.fixture
def jobs(console):
    return Jobs(console.pipeline)


def test_failures_are_grouped_by_what_is_wrong_whatever_the_rows_values(pipeline):
    pipeline.apply()
    rows = [claim(f"{n} euros") for n in range(5)] + [claim(1001 + n) for n in range(4)] + [claim(13), claim(13)]
    rows += [claim(customer=n) for n in range(3)] + [claim(5001), claim(7000), claim()]
    Jobs(pipeline).run("march", rows)
    Jobs(pipeline).run("april", [claim(1001)])

    found = pipeline.ask(job_failures_by_cause, "acme", "march").groups

    unfit = "The event does not fit support: event."
    assert [(each.count, each.cause) for each in found[:4]] == [
        (5, f'{unfit}cents: the value is not of type "integer".'),
        (4, "support: stopped by the check limit"),
        (3, f'{unfit}customer: the value is not of type "string".'),
        (2, "support: Outside the contract: params.cents: the value is greater than the maximum of 5000."),
    ]
    assert [(each.count, each.reason, "constraint" in each.cause) for each in found[4:]] == [
        (2, "EXECUTION_FAILED", True)
    ]
    assert [record.row for record in found[0].samples] == [1, 2, 3]
    group = "acme", "march", found[0].reason, found[0].cause
    first = pipeline.ask(job_failures_of_a_cause, *group, 0, 3)
    rest = pipeline.ask(job_failures_of_a_cause, *group, first.next, 2)
    assert ([record.row for record in first.records + rest.records], rest.next) == ([1, 2, 3, 4, 5], None)


def test_a_reviewer_follows_a_failure_to_its_rows_and_works_through_one_jobs_queue(console, jobs, monkeypatch):
    console.pipeline.decide(event(text="A live event"), b"a live dead letter")
    jobs.run("march", [event(text="First of March"), event(text="Second of March"), claim("many")])
    reviewer = Browser(console, "reviewer")

    page = reviewer.read("jobs/march")
    assert not re.search("<button|/cancel|/retry|new-job", page + reviewer.read("jobs"))
    assert "Second of March" in reviewer.read(re.search(r'href="([^"]+)">2 rows', page)[1])
    assert 'jobs/march">march</a>, row 3' in reviewer.read(re.search(r'href="([^"]+)">Row 3', page)[1])
    for path in ("reviews", "decisions", "dead"):
        own, everything = reviewer.read(f"{path}?job=march"), reviewer.read(path)
        assert ("march</a>, row" in own, "live" in own, "live" in everything) == (True, False, True), path
    monkeypatch.setattr("airlock.operations.jobs.failures._GROUPS", 1)
    assert "1 more have rarer causes" in reviewer.read("jobs/march")

    review = reviewer.read(reviewer.client.get("/t/acme/reviews/next?job=march").headers["location"])
    answered = reviewer.send(re.search(r'formaction="/t/acme/([^"]+/reject[^"]*)', review)[1], seq="1", opened="0")
    assert ("of March" in review, "job=march" in answered.headers["location"]) == (True, True)
    assert "did you mean march?" in reviewer.client.get("/t/acme/dead?job=marhc").text


def test_a_file_is_started_steered_and_downloaded(browser, jobs, spool):
    assert browser.upload(first="1", max_failed="50%").headers["location"].startswith("/t/acme/jobs/march?")
    job = jobs.follow("march")
    assert (job.state, job.pending, job.max_failed, job.started_by) == ("paused", 3, 2, "Someone")
    assert list(spool.iterdir()) == []

    refused = browser.send("jobs/march/resume", first="2", rate="fast")
    assert (refused.status_code, "--rate" in refused.text, 'value="fast"' in refused.text) == (400, True, True)
    assert browser.send("jobs/march/resume", first="0").status_code == 400
    browser.send("jobs/march/resume", first="2", rate="900/s", max_failed="")
    job = jobs.follow("march")
    assert (job.state, job.pending, job.rate, job.max_failed) == ("paused", 1, "900/s", 2)

    as_csv, as_json = (browser.client.get(f"/t/acme/jobs/march/results.{suffix}") for suffix in ("csv", "jsonl"))
    lines = list(csv.DictReader(io.StringIO(as_csv.content.decode("utf-8-sig"))))
    assert [(each["text"], each["status"]) for each in lines] == [("'=Hello", "executed")] * 3 + [
        ("'=Hello", "pending")
    ]
    assert [json.loads(line)["input"]["cents"] for line in as_json.text.splitlines()] == [100, 200, 300, 400]
    assert (as_csv.headers["content-disposition"], as_csv.headers["transfer-encoding"]) == (
        'attachment; filename="march.csv"',
        "chunked",
    )
    assert browser.client.get("/t/acme/jobs/april/results.csv").status_code == 404


def test_cancelling_says_first_how_many_rows_it_skips_and_only_a_page_with_no_field_reloads(browser, jobs):
    jobs.run("march", [claim(), event(), claim("many"), claim(), claim()], first=3)
    assert (
        "Left 1: still INVALID_EVENT" in browser.client.get(browser.send("jobs/march/retry").headers["location"]).text
    )
    jobs.follow("march")

    assert "Up to 3 rows will be skipped" in browser.read("jobs/march/cancel")
    paths = ("jobs", "jobs/march", "jobs/march?still=1", "jobs/march/resume", "jobs/march/cancel", "new-job")
    pages = {path: browser.client.get(f"/t/acme/{path}").text for path in paths}
    reloading = [path for path, page in pages.items() if 'http-equiv="refresh"' in page]
    assert reloading == ["jobs", "jobs/march"]
    assert not any(re.search('<input (?!type="hidden")|<select|<textarea', pages[path]) for path in reloading)

    browser.send("jobs/march/cancel", note="The wrong month")
    job = jobs.follow("march")
    assert (job.reasons["CANCELLED"], job.detail) == (3, "Cancelled by Someone: The wrong month")
    assert "http-equiv" not in browser.client.get("/t/acme/jobs/march").text
    assert browser.send("jobs/march/pause").status_code == 409


def test_a_refused_upload_names_the_users_file_and_keeps_the_form(console, browser, spool, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_FILE_BYTES", 1_000)
    for content, file_name, cause in [
        ("id,words\r\n1,x\r\n", 'März "neu".csv', 'März "neu".csv:1: no header names the column'),
        ("[{", "march.json", "march.json:1: not JSON"),
        (ROWS, "march.xlsx", "march.xlsx: its name must end in"),
        ("", "march.jsonl", "march.jsonl has no rows"),
        (ROWS * 20, "march.csv", "march.csv is larger than"),
        ("", "", "choose a file"),
    ]:
        refused = browser.upload(content, file_name, rate="5/s", again="on", type="message")

        assert refused.status_code in (400, 413)
        page = main_of(refused)
        assert all(each in page for each in (cause, '"march"', '"5/s"', '"again" checked', '"message" selected')), page
        assert str(spool) not in page
    assert (console.pipeline.ask(list_jobs, "acme").jobs, list(spool.iterdir())) == ([], [])


def test_a_warning_about_the_file_is_shown(browser):
    started = browser.upload(ROWS.replace("cents", "amount"))

    assert "March.CSV has no column for cents" in browser.client.get(started.headers["location"]).text


def multipart(fields):
    parts = [
        f'--b\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{value}\r\n' for name, value in fields.items()
    ]
    return "".join([*parts, '--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n']).encode()


def test_an_upload_is_refused_before_its_file_is_sent(console, browser):
    def status(who, size=2**20, **fields):
        cookie = who.client.cookies["airlock_session"] if who else ""
        head = f"POST /t/acme/new-job HTTP/1.1\r\nHost: x\r\nCookie: airlock_session={cookie}\r\n"
        head += f"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: {size}\r\n\r\n"
        with socket.create_connection(("127.0.0.1", browser.client.base_url.port), timeout=60) as connection:
            connection.sendall(head.encode() + multipart((who or browser).proof | {"name": "march"} | fields))
            return int(connection.makefile("rb").readline().split()[1])

    assert (status(None), status(browser, proof="old"), status(Browser(console, "reviewer"))) == (401, 403, 403)
    assert (status(browser, name="a b"), status(browser, 2**30), status(browser, id="x" * 70_000)) == (400, 413, 413)


def test_only_a_whole_upload_starts_a_job_however_it_is_cut_into_chunks(console, browser, jobs):
    def send(ending):
        body = multipart(browser.proof | {"name": "march"}) + ROWS.encode() + ending
        headers = {"Content-Type": "multipart/form-data; boundary=b"}
        return browser.client.post("/t/acme/new-job", content=(bytes([each]) for each in body), headers=headers)

    assert "cut short" in send(b"").text
    assert "last part" in send(b'\r\n--b\r\nContent-Disposition: form-data; name="first"\r\n\r\n1\r\n--b--').text
    assert console.pipeline.ask(list_jobs, "acme").jobs == []
    assert send(b"\r\n--b--\r\n").status_code == 303
    assert jobs.follow("march").counts == {"executed": 4}
