"""Is a gRPC server where ADDRESS is set, and otherwise its client. Each message is plain text."""

import collections
import concurrent.futures
import hashlib
import os
import queue
import threading

import grpc

ended = collections.defaultdict(threading.Event)


def echo(request, context):
    context.send_initial_metadata([("x-first", "1")])
    context.set_trailing_metadata([("x-last-bin", b"\0\1")])
    return hashlib.sha256(dict(context.invocation_metadata())["x-api-key"].encode()).digest() + request


def chat(requests, context):
    for request in requests:
        context.add_callback(ended[request].set)
        yield request.upper()


def wait(request, context):
    return b"the server saw the end" if ended[request].wait(30) else b"the server saw nothing"


def serve():
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(8))
    unary = grpc.unary_unary_rpc_method_handler
    handlers = {
        "Echo": unary(echo),
        "Fail": unary(lambda _, context: context.abort(grpc.StatusCode.NOT_FOUND, "no such thing")),
        "Wait": unary(wait),
        "Chat": grpc.stream_stream_rpc_method_handler(chat),
    }
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Lab", handlers)])
    identity = [open(name, "rb").read() for name in ("key.pem", "cert.pem")]
    server.add_secure_port(f"{os.environ['ADDRESS']}:443", grpc.ssl_server_credentials([identity]))
    server.start()
    server.wait_for_termination()


def call(host):
    channel = grpc.secure_channel(host, grpc.ssl_channel_credentials())
    metadata = [("x-api-key", os.environ["KEY"])]

    def unary(name, request, **options):
        try:
            reply, done = channel.unary_unary(f"/Lab/{name}").with_call(request, metadata=metadata, **options)
            print(hashlib.sha256(reply).hexdigest(), reply[-30:], done.initial_metadata(), done.trailing_metadata())
        except grpc.RpcError as error:
            print(error.code().name, error.details())

    unary("Echo", b"x" * 3_000_000)
    unary("Echo", b"x" * 100, compression=grpc.Compression.Gzip)
    unary("Fail", b"")
    unary("Missing", b"")
    unary("Wait", b"never", timeout=0.3)
    for is_cancelled in (False, True):
        outgoing = queue.Queue()
        replies = channel.stream_stream("/Lab/Chat")(iter(outgoing.get, None), metadata=metadata)
        # Each reply ends in text, and must come whole before the next message is sent.
        for word in ("first", "second", "third"):
            message = f"{word} {is_cancelled} {host}".encode()
            outgoing.put(message)
            print(next(replies).split()[0])
        replies.cancel() if is_cancelled else outgoing.put(None)
        print(replies.code().name)
        unary("Wait", message)


serve() if "ADDRESS" in os.environ else call(os.environ["HOST"])
