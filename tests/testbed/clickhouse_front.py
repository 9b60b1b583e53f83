"""As much of ClickHouse's HTTP interface as clickhouse-connect needs, over the embedded engine.

For tests only. It has no authentication, TLS, compression, sessions or replication, and proves nothing
about them. Usage: python -m tests.testbed.clickhouse_front FOLDER PORT
"""

import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

# Fields of a request that a server reads itself. Any other is a query parameter or a setting.
_NOT_SETTINGS = {
    "buffer_size",
    "client_protocol_version",
    "database",
    "query",
    "query_id",
    "session_id",
    "wait_end_of_query",
}
_LONGEST_FIELD = 128 * 1024  # a server's `http_max_field_value_size`
_INSERT = re.compile(rb"\s*(INSERT\s+INTO\s[^\n]+?)\s+FORMAT\s+(\w+)\n", re.IGNORECASE)


def execute(folder, fields, body):
    """Run one request on a connection of its own, so that its database and settings end with it."""
    request = fields["query"].encode() + b"\n" + body if "query" in fields else body
    parameters = {name.removeprefix("param_"): v for name, v in fields.items() if name.startswith("param_")}
    if any(len(value.encode()) > _LONGEST_FIELD for value in parameters.values()):
        raise ValueError("HTML Form Exception: Field value too long")
    with chdb.connect(folder) as engine:
        if database := fields.get("database"):
            engine.query("USE {name:Identifier}", params={"name": database})
        for name, value in fields.items():
            if name not in _NOT_SETTINGS and not name.startswith("param_"):
                engine.query(f"SET {name} = {{value:String}}", params={"value": value.replace("\\", "\\\\")})
        if insert := _INSERT.match(request):
            with engine.send_insert(insert[1].decode(), insert[2].decode()) as rows:
                rows.append(request[insert.end() :])
                rows.finish()
            return b""
        return engine.query(request.decode(), "TabSeparated", params=parameters).bytes()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # headers and body are two writes, which would cost 40 ms a reply

    def do_GET(self):
        self._reply(200 if urlsplit(self.path).path == "/ping" else 404, b"Ok.\n")

    def do_POST(self):
        fields = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        try:
            body = self._body()
        except (EOFError, ValueError):  # the client died while sending: run none of it
            self.close_connection = True
            return
        if boundary := self.headers.get_boundary():  # the client moves long parameters into a form
            fields |= _form_fields(body, boundary)
            body = b""
        try:
            result = execute(self.server.folder, fields, body)
        except Exception as error:
            code = re.search(r"Code: (\d+)", str(error))
            self._reply(500, str(error).encode(), code and code[1])
        else:
            self._reply(200, result)

    def log_request(self, *_):
        pass

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self._read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self._read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _read(self, size):
        if len(data := self.rfile.read(size)) < size:
            raise EOFError
        return data

    def _reply(self, status, body, error_code=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if error_code:
            self.send_header("X-ClickHouse-Exception-Code", error_code)
        self.end_headers()
        self.wfile.write(body)


def _form_fields(body, boundary):
    for part in body.decode().split(f"--{boundary}")[1:-1]:
        headers, _, value = part.partition("\r\n\r\n")
        yield re.search(r' name="([^"]*)"', headers)[1], value.removesuffix("\r\n")


class Front(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder, port):
        super().__init__(("127.0.0.1", port), Handler)
        self.folder = folder


def main(folder, port):
    # The engine shuts down with its last connection, so one stays open between requests.
    with chdb.connect(folder), Front(folder, int(port)) as front:
        front.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
