"""The knock, against peers on loopback that this test has started."""

import contextlib
import socket
import threading
import time

import pytest

from nodelife.core.model.knock import Endpoint, Heard, endpoint_of
from nodelife.core.model.node import Node
from nodelife.kube.knock import knock
from nodelife.sandbox.certificates import kubelet_context
from nodelife.sandbox.ports import Answer, Ports

LONG_RECORD = b"\x16\x03\x03\x40\x00"  # The head of a TLS handshake record of 16 KiB.


@pytest.fixture
def peer():
    """Starts a server that hands its one connection to `speak`."""

    def start(speak, host="127.0.0.1"):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server = sockets.enter_context(socket.create_server((host, 0), family=family))

        def serve():
            with contextlib.suppress(OSError), server.accept()[0] as connection:
                speak(connection)

        threading.Thread(target=serve, daemon=True).start()
        return Endpoint(*server.getsockname()[:2])

    with contextlib.ExitStack() as sockets:
        yield start


def repeating(head, piece, pause=0):
    def speak(connection):
        connection.sendall(head)
        while True:
            connection.sendall(piece)
            time.sleep(pause)

    return speak


def test_each_kind_of_peer_gets_its_answer_and_none_holds_the_knock_for_ever(peer, tmp_path, request):
    ports = Ports(tmp_path, lambda name: Answer[name.upper()])
    request.addfinalizer(ports.stop)
    peers = {answer.name.lower(): Endpoint(*ports.address(answer.name.lower())) for answer in Answer}
    ports.follow(list(peers))
    peers |= {
        "dripping": peer(repeating(LONG_RECORD, b"\x02", 0.2)),
        "flooding": peer(repeating(b"", b"\x16\x03\x03\x00\x04\x00\x00\x00\x00" * 1000)),  # HelloRequests, to ignore.
        "garbage": peer(repeating(b"", b"HTTP/1.1 400 Bad Request\r\n", 0.2)),
        "closing": peer(lambda connection: None),
    }

    replies = dict(zip(peers, knock(list(peers.values())), strict=True))

    assert {name: reply[:2] for name, reply in replies.items()} == {
        "kubelet": (Heard.KUBELET, "the handshake completes"),
        "stranger": (Heard.KUBELET, "the handshake completes"),
        "refusing": (Heard.SOMETHING, "the connection is refused"),
        "dark": (Heard.NOTHING, "no connection within 1s"),
        **dict.fromkeys(("frozen", "dripping"), (Heard.SOMETHING, "no handshake within 3s")),
        **dict.fromkeys(("flooding", "garbage", "closing"), (Heard.SOMETHING, "the handshake fails")),
    }
    assert replies["kubelet"].meant_for("kubelet", peers).heard is Heard.KUBELET
    assert replies["stranger"].meant_for("kubelet", peers).heard is Heard.NOTHING
    assert replies["stranger"].meant_for("kubelet", ["kubelet"]).heard is Heard.KUBELET  # It names no other Node.


def test_a_kubelet_on_ipv6_gets_a_whole_handshake_and_no_request(peer):
    received, ended = [], threading.Event()

    def kubelet(connection):
        with kubelet_context("six").wrap_socket(connection, server_side=True) as secured:
            received.append(secured.getpeercert())
            with contextlib.suppress(OSError):
                received.extend(secured.recv(1))
        ended.set()

    (reply,) = knock([peer(kubelet, "::1")])

    assert (reply.heard, reply.names) == (Heard.KUBELET, {"six"})
    assert ended.wait(30) and received == [None]


def test_only_the_address_of_a_machine_is_knocked_at():
    def endpoint(address, port=10250):
        return endpoint_of(Node("a", "b", "1", 0, address=address, kubelet_port=port))

    special = ("169.254.169.254", "::ffff:169.254.169.254", "168.63.129.16", "fe80::1", "224.0.0.1", "ff02::1", "::")
    malformed = ("", "a.invalid", "10.0.0.256", "010.0.0.1", "10.0.0.1:80", "fd00::1%eth0", "0.0.0.0")
    assert [address for address in special + malformed if endpoint(address)] == []
    assert [endpoint("10.0.0.4", port) for port in (0, -1, 65536)] == [None] * 3
    assert (str(endpoint("::ffff:10.0.0.4")), str(endpoint("fd00::4"))) == ("10.0.0.4:10250", "[fd00::4]:10250")
