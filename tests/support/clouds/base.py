"""An HTTPS server on loopback, which counts writes and can throttle."""

import http.client
import json
import ssl
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit


class Refusal(Exception):
    """Its arguments are the status, the code and the message."""


class Fake:
    def __init__(self, identity):
        self.writes, self.faults, self.lock = [], [], threading.RLock()
        self.throttled = self.denied = False
        self.failing = ""
        """Why the next long operation fails."""
        fake = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                url = urlsplit(self.path)
                request = SimpleNamespace(method=self.command, target=self.path, body=body)
                request.headers, request.path = self.headers, unquote(url.path)
                request.query = dict(parse_qsl(url.query))
                status, reply, headers = fake.answer(request)
                if not isinstance(reply, bytes):
                    reply = b"" if reply is None else json.dumps(reply).encode()
                    headers |= {"Content-Type": "application/json"}
                self.send_response(status)
                for header in (headers | {"Content-Length": len(reply)}).items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

            def log_message(self, *arguments):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(*identity.files[1:])
        self.server.socket = tls.wrap_socket(self.server.socket, True, False)
        self.url = f"https://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def answer(self, request):
        try:
            with self.lock:
                return self.handle(request)
        except Refusal as refusal:
            return self.refuse(request, *refusal.args)
        except Exception:  # a request that the makers' models do not allow
            self.faults.append(f"{request.method} {request.target}\n{traceback.format_exc()}")
            return self.refuse(request, 400, "BadRequest", self.faults[-1][-300:])

    def admit(self, request, is_write):
        if self.throttled:
            raise Refusal(429, "Throttling", "Rate exceeded")
        if self.denied:
            raise Refusal(403, "AccessDenied", "not for this identity")
        if is_write:
            self.writes.append(f"{request.method} {request.target[:200]} {request.body[:40]}")


def forward(request, port):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    headers = {k: v for k, v in request.headers.items() if k != "Expect"}
    connection.request(request.method, request.target, request.body, headers)
    with connection.getresponse() as reply:
        kept = {
            k: v for k, v in reply.getheaders() if k.lower().startswith(("x-", "content-t", "etag"))
        }
        return reply.status, reply.read(), kept


def merge(target, patch):
    for key, value in patch.items():
        is_nested = isinstance(value, dict) and isinstance(target.get(key), dict)
        target[key] = merge(target[key], value) if is_nested else value
    return target


class Operation:
    """It takes effect once it has been looked at twice, or its subject has."""

    def __init__(self, effect, error=""):
        self.effect, self.error, self.left = effect, error, 2

    def is_done(self):
        self.left -= 1
        if self.left == 0:
            self.effect(not self.error)
        return self.left <= 0
