"""The API and the pages of a pipeline in this process, on a real port."""

import html
import re
from contextlib import contextmanager

import httpx

from airlock.console import server
from airlock.console.site import add_console
from airlock.operations.keys import KeyRequest, create_key


class Console:
    def __init__(self, pipeline, url):
        self.pipeline = pipeline
        self.url = url

    def key(self, role, tenant="acme", name=None, **options):
        return self.pipeline.ask(create_key, tenant, KeyRequest(name or f"{role} of {tenant}", role, **options)).key

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60, verify=False)

    def signed_in(self, key):
        """A client with a session, and the fields that its forms carry."""
        client = self.client()
        page = client.post("/sign-in", data={"key": key}, follow_redirects=True)
        return client, {"proof": re.search(r'name="proof" value="(\w+)"', page.text)[1], "seq": "1", "opened": "0"}


@contextmanager
def console_of(pipeline):
    site = server.http_app(pipeline.app.runner.health, pipeline.app.scrape)
    add_console(site, pipeline.app.operations, pipeline.app.settings)
    with server.listen("127.0.0.1", 0) as listener, pipeline.entered(server.serving(site, listener)):
        yield Console(pipeline, server.url_of(listener))


def hidden_fields(page):
    """Those of the page's last form."""
    found = re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', page.rpartition("<form")[2])
    return {name: html.unescape(value) for name, value in found}
