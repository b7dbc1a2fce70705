"""Web servers on loopback that misbehave on demand: one of files, and a proxy."""

import http.client
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        fault = self.server.fault(self)
        if fault == "drop":
            return
        status, headers, data = (
            (fault, {}, b"") if isinstance(fault, int) else self.server.answer(self, body)
        )
        with suppress(ConnectionError):
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(data)} | headers).items():
                if name not in ("Transfer-Encoding", "Connection"):
                    self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(data[: len(data) // 2] if fault == "cut" else data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def parse_request(self):
        parsed = super().parse_request()
        if parsed and self.headers.get("Expect"):
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return parsed


@contextmanager
def _running(answer):
    """Its ``fault(request)`` may give a status to answer with, "cut", "drop" or ``None``."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler, False) as server:
        server.request_queue_size = 128
        server.server_bind()
        server.server_activate()
        server.answer, server.fault, server.seen = answer, lambda request: None, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def of_files(folder):
    def answer(request, body):
        path = folder / urlsplit(request.path).path.lstrip("/")
        if not path.is_file():
            return 404, {}, b""
        data = path.read_bytes()
        headers = {"ETag": f'"{hash(data)}"'}
        if not (span := request.headers.get("Range")):
            return 200, headers, data
        start, last = map(int, span.removeprefix("bytes=").split("-"))
        return 206, headers, data[start : last + 1]

    return _running(answer)


def proxy(endpoint):
    def answer(request, body):
        connection = http.client.HTTPConnection(urlsplit(endpoint).netloc)
        try:
            connection.request(request.command, request.path, body, dict(request.headers))
            response = connection.getresponse()
            return response.status, dict(response.getheaders()), response.read()
        finally:
            connection.close()

    return _running(answer)


def once_each(*faults, when=lambda request: True):
    """These faults in turn, on every other request."""
    left = [x for fault in faults for x in (fault, None)][::-1]

    def fault(request):
        return left.pop() if left and when(request) else None

    fault.left = left
    return fault
