"""Something between two processes, such as a tunnel or a proxy."""

import asyncio
import contextlib
import ssl

import trustme

from madlinq.net.tcp import join_address, split_address


async def relay(target, seen, *, serving=None, dialling=None, listen="127.0.0.1:0"):
    """A go-between, which notes what passes. Given contexts, it decrypts and encrypts again."""

    async def pump(reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                seen.extend(data)
                writer.write(data)
        writer.transport.abort()

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*split_address(target), ssl=dialling)
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    server = await asyncio.start_server(serve, *split_address(listen), ssl=serving)
    return server, join_address(*server.sockets[0].getsockname())


def trusting_any():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def swapping():
    """The contexts of a relay that shows a certificate of its own."""
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("madlinq").configure_cert(serving)
    return {"serving": serving, "dialling": trusting_any()}
