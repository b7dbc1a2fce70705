"""A web service that factors a matrix once, and then answers solves concurrently.

``POST /solve`` takes ``{"b": [...]}`` and gives ``{"x": [...]}``. With ``--port`` it serves on
loopback until Ctrl-C; without, it sends itself some requests and ends. It uses the cluster in
``MADLINQ_ADDRESS``, or else this process's cores.
"""

import argparse
import asyncio
import contextlib
import json

import aiohttp
import numpy as np
from aiohttp import web

import madlinq as ml

SOLVES_AT_ONCE = 16


def covariance(i, j):
    return 1 / (1 + abs(i - j))


def service(order):
    """It answers at once, and solves wait until the factor is there."""
    app, client = web.Application(client_max_size=1024 + 32 * order), ml.AsyncClient()
    factoring, places = None, asyncio.Semaphore(SOLVES_AT_ONCE)
    turn = asyncio.Lock()
    cholesky, cho_solve = ml.linalg.cholesky, ml.linalg.cho_solve  # Imports, before the loop runs.

    async def lifetime(app):
        nonlocal factoring
        async with client:
            A = ml.from_function(covariance, (order, order))
            factoring = asyncio.create_task(client.persist(cholesky(A)))
            yield
            factoring.cancel()

    async def in_turn(convert, value):
        """JSON takes milliseconds a request, so the loop gets a pass between two of them."""
        async with turn:
            await asyncio.sleep(0)
            return convert(value)

    async def health(request):
        return web.json_response({"ready": factoring.done() and not factoring.exception()})

    async def solve(request):
        try:
            b = np.array((await in_turn(json.loads, await request.read()))["b"], dtype=float)
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
            b = None
        if b is None or b.shape != (order,) or not np.isfinite(b).all():
            raise web.HTTPBadRequest(text=f'send {{"b": [...]}} with {order} finite numbers')
        # A caller who hangs up cancels their own solve, but must not cancel the factorisation.
        L = await asyncio.shield(factoring)
        async with places:
            x = await client.compute(cho_solve(L, b, check_finite=False), progress=False)
        return await in_turn(web.json_response, {"x": x.tolist()})

    app.cleanup_ctx.append(lifetime)
    app.add_routes([web.get("/health", health), web.post("/solve", solve)])
    return app


@contextlib.asynccontextmanager
async def serving(app, port=0):
    runner = web.AppRunner(app, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


async def try_out(url, order):
    async def ask(b):
        async with session.post("/solve", json={"b": b.tolist()}) as response:
            return (await response.json())["x"]

    B = np.random.default_rng(0).standard_normal((8, order))
    async with aiohttp.ClientSession(url, raise_for_status=True) as session:
        X = np.array(await asyncio.gather(*map(ask, B)))
    residual = abs(X @ covariance(*np.ogrid[:order, :order]) - B).max()
    print(f"{len(B)} solves at once, of order {order}; the largest residual is {residual:.1e}")
    if not residual < 1e-9:
        raise SystemExit("that is too large")


async def main(app, order, port):
    async with serving(app, port or 0) as url:
        if port is None:
            await try_out(url, order)
        else:
            print(f"serving at {url}", flush=True)
            await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--order", type=int, default=600, help="of the matrix (default: 600)")
    parser.add_argument("--port", type=int, help="serve on this port")
    options = parser.parse_args()
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(main(service(options.order), options.order, options.port))
