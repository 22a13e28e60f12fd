"""The shipped proxy, before real servers and before mocks."""

import socket
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from pdvision_client import BusyError, Client, UnreachableError
from servers import eventually, free_port, nginx_before


@contextmanager
def mock_replica(deliveries, address="127.0.0.1", port=0, busy=False, midway=False):
    """It answers a GET with its address. A POST kills it, at once or `midway` through the answer, unless it is busy."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(address.encode())

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_error(503) if busy else deliveries.append((self.path, self.headers["idempotency-key"]))
            if midway:
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 200000\r\n\r\n" + bytes(100_000))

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
        assert [path for path, _ in deliveries] == ["/v1/rof"] * 3
        with pytest.raises(UnreachableError):
            Client(one).rof([[1]])
        assert len(deliveries) == 6


def test_a_job_that_nginx_sends_twice_has_one_idempotency_key(tmp_path):
    deliveries = []
    with mock_replica(deliveries) as one, mock_replica(deliveries) as two, nginx_before([one, two], tmp_path) as proxy:
        for headers in ({}, {}, {"Idempotency-Key": "mine"}):
            httpx.post(f"{proxy}/v1/rof", json={}, headers=headers)
    keys = [key for _, key in deliveries]
    assert keys[::2] == keys[1::2]
    assert (len(set(keys)), keys[-1]) == (3, "mine")


def test_an_answer_that_is_cut_off_is_asked_for_again(tmp_path, url):
    deliveries = []
    with mock_replica(deliveries, midway=True) as dying, nginx_before([dying, url], tmp_path) as proxy:
        assert [Client(proxy).rof([[n]]).image.item() for n in range(4)] == list(range(4))
    assert deliveries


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
