#!/usr/bin/python3
"""`bin/opensearch` on the rig: the real one, with its transport port on loopback.

On any other address OpenSearch insists on 65,535 file descriptors, which not every machine allows.
So the node at 10.244.X.Y calls itself 127.244.X.Y, and a relay in each pod carries that across.
"""

import contextlib
import os
import socket
import sys
import threading

POD = os.environ["POD_IP"]
QUICK_START = "-XX:TieredStopAtLevel=1 -Xverify:none -XX:-UseContainerSupport -XX:-AlwaysPreTouch"


def pump(source, sink):
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def carry(near, target):
    with near, contextlib.suppress(OSError), socket.create_connection(target, 3) as far:
        far.settimeout(None)
        threading.Thread(target=pump, args=(far, near)).start()
        pump(near, far)


def relay(address, route):
    listener = socket.create_server(address)
    while True:
        near = listener.accept()[0]
        threading.Thread(target=carry, args=(near, route(near.getsockname()[0]))).start()


if os.fork() == 0:
    threading.Thread(target=relay, args=((POD, 9300), lambda _: ("127.0.0.1", 9300))).start()
    relay(("", 9301), lambda called: (f"10{called[3:]}", 9300))
settings = {"bind_host": "127.0.0.1", "port": 9300, "publish_host": f"127{POD[2:]}"}
flags = [f"-Etransport.{key}={value}" for key, value in (settings | {"publish_port": 9301}).items()]
os.environ["OPENSEARCH_JAVA_OPTS"] += f" {QUICK_START}"
os.environ["JDK_JAVA_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:-UseContainerSupport"
os.execv("bin/opensearch-real", ["opensearch", *sys.argv[1:], *flags])
