"""The shipped proxy, before real servers and before mocks."""

import socket
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest

from pdvision_client import BusyError, Client, UnreachableError
from servers import as_process, eventually, free_port, metric, nginx_before, wait_until_ready


def test_jobs_are_found_behind_nginx_and_killing_a_replica_loses_no_request(tmp_path, url):
    with (
        as_process(tmp_path / "log") as (doomed, process),
        nginx_before([url, wait_until_ready(doomed)], tmp_path) as proxy,
    ):
        with Client(proxy, jobs=True, retries=0) as client:
            assert [result.image.item() for result in client.map("rof", ([[n]] for n in range(8)))] == list(range(8))
        ramp, served = np.linspace(0, 1, 200 * 200).reshape(200, 200), 0
        with Client(proxy, retries=0) as client:
            for level, result in enumerate(client.map("rof", (ramp + level for level in range(150)), concurrency=8)):
                assert abs(result.image.mean() - level - 0.5) < 1e-3
                if level == 50:
                    served = metric(doomed, "request_seconds_count")
                    process.kill()
    assert served > 0
    assert level == 149


@contextmanager
def mock_replica(deliveries, address="127.0.0.1", port=0, busy=False):
    """It answers a GET with its address. A POST kills it, unless it is busy."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(address.encode())

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_error(503) if busy else deliveries.append(self.path)

    with ThreadingHTTPServer((address, port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://{address}:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("busy", [False, True])
def test_a_request_that_kills_replicas_is_delivered_three_times(busy, tmp_path):
    deliveries = []
    with mock_replica(deliveries) as one, mock_replica(deliveries, busy=busy) as other:
        with nginx_before([one, other], tmp_path) as proxy, pytest.raises((UnreachableError, BusyError)):
            Client(proxy).rof([[1]])
        assert deliveries == ["/v1/rof"] * 3
        with pytest.raises(UnreachableError):
            Client(one).rof([[1]])
        assert len(deliveries) == 6


def test_nginx_follows_a_replica_to_its_new_address(tmp_path):
    port, addresses = free_port(), ["127.0.0.1"]

    def answer_queries():
        while (asked := names.recvfrom(512))[0]:
            query, asker = asked
            record = struct.pack(">3HIH", 0xC00C, 1, 1, 1, 4) + socket.inet_aton(addresses[-1])
            names.sendto(query[:2] + struct.pack(">5H", 0x8180, 1, 1, 0, 0) + query[12:] + record, asker)

    with (
        socket.socket(type=socket.SOCK_DGRAM) as names,
        mock_replica([], port=port),
        mock_replica([], "127.0.0.2", port),
    ):
        names.bind(("127.0.0.1", 0))
        (thread := threading.Thread(target=answer_queries, daemon=True)).start()
        replicas = [f"replica-{letter}:{port}" for letter in "ab"]
        with nginx_before(replicas, tmp_path, "{}:{}".format(*names.getsockname())) as proxy:
            assert httpx.get(proxy).text == "127.0.0.1"
            addresses.append("127.0.0.2")
            eventually(lambda: httpx.get(proxy).text == "127.0.0.2")
        names.sendto(b"", names.getsockname())
        thread.join()
