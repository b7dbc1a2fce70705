"""What the dashboard answers. It runs on its scheduler's loop, and only ever reads."""

from __future__ import annotations

import re

from aiohttp import web

from madlinq.dashboard import metrics, page
from madlinq.dashboard.access import Access
from madlinq.scheduler.state import State
from madlinq.scheduler.stats.overview import job_detail, overview

_JOB = re.compile(r"/api/jobs/([0-9]{1,18})")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Server": "madlinq",
    "X-Content-Type-Options": "nosniff",
}


async def answer(state: State, access: Access, request: web.BaseRequest) -> web.Response:
    response = _refusal(access, request)
    if response is None:
        response = _content(state, request.path)
    response.headers.update(_HEADERS)
    response.force_close()
    return response


def _refusal(access: Access, request: web.BaseRequest) -> web.Response | None:
    # Under TLS, the browser itself holds the name against the certificate.
    if not request.secure and not access.knows(request.headers.get("Host", "")):
        text = "This dashboard is not known by that name. Use its IP address, or give the "
        return web.Response(status=403, text=text + "name to --dashboard-name.\n")
    scheme, _, key = request.headers.get("Authorization", "").partition(" ")
    key = key if scheme.lower() == "bearer" else request.query.get("token", "")
    if request.path != "/health" and not access.admits(key):
        text = "This dashboard needs its key. Open the whole address that "
        text += "`client.dashboard_url` gives, or `madlinq status` prints.\n"
        return web.Response(status=401, text=text, headers={"WWW-Authenticate": "Bearer"})
    if request.method not in ("GET", "HEAD"):
        text = "This dashboard is read-only.\n"
        return web.Response(status=405, text=text, headers={"Allow": "GET, HEAD"})
    return None


def _content(state: State, path: str) -> web.Response:
    if path == "/":
        return web.Response(text=page.render(), content_type="text/html")
    if path == "/health":
        return _json({"status": "ok", "nodes": len(state.nodes)})
    if path == "/metrics":
        body = metrics.render(overview(state)).encode(errors="backslashreplace")
        return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})
    if path == "/api/status":
        return _json(overview(state))
    if match := _JOB.fullmatch(path):
        if detail := job_detail(state, int(match[1])):
            return _json(detail)
        return _json({"error": "there is no such job, or it has been forgotten"}, 404)
    return _json({"error": "there is no such page"}, 404)


def _json(values: object, status: int = 200) -> web.Response:
    return web.Response(status=status, text=page.to_json(values), content_type="application/json")
