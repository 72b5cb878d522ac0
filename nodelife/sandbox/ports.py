"""Each machine's kubelet port: one socket on loopback, which answers as that machine would."""

import contextlib
import ipaddress
import random
import resource
import selectors
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from nodelife.sandbox.certificates import kubelet_context
from nodelife.sandbox.cluster.logs import LogHandler

_LINUX = sys.platform == "linux"  # Elsewhere only 127.0.0.1 is up, so the machines differ by their ports alone.
_DESCRIPTORS = 10_240  # The most that macOS allows.
_SHORTEST_PAUSE, _CHECKS_A_SECOND = 0.05, 10_000


class Answer(Enum):
    KUBELET = auto()  # Completes a TLS handshake, with a certificate that names its Node.
    STRANGER = auto()  # The same with another Node's name, as when an address is reused.
    FROZEN = auto()  # Accepts the connection, and says nothing.
    REFUSING = auto()
    DARK = auto()  # Leaves the attempt to connect unanswered.


_SPEAKING = (Answer.KUBELET, Answer.STRANGER)
# The answer of a socket that is bound and does not listen.
_UNATTENDED = Answer.REFUSING if _LINUX else Answer.DARK


@dataclass(slots=True)
class _Port:
    node: str
    socket: socket.socket
    address: tuple[str, int]
    answer: Answer = _UNATTENDED


class Ports:
    """`answer_of` gives a Node's answer by its name. One thread follows it, and accepts for every port."""

    def __init__(self, log_folder: Path, answer_of: Callable[[str], Answer]) -> None:
        self.log_folder, self.stopped = log_folder, threading.Event()
        self.handshakes: list[str] = []  # The Node of each one that was completed.
        self._answer_of = answer_of
        self._ports: dict[str, _Port] = {}
        self._first_address = ipaddress.ip_address(f"127.{random.randrange(1, 250)}.0.1")
        self._selector, self._lock = selectors.DefaultSelector(), threading.Lock()
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _DESCRIPTORS:
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _DESCRIPTORS else _DESCRIPTORS, hard))
        self._thread = threading.Thread(target=self._serve, name="ports", daemon=True)
        self._thread.start()

    def address(self, node: str) -> tuple[str, int]:
        """Opens the Node's port on first use. It is held until the sandbox ends."""
        with self._lock:
            if node not in self._ports:
                bound = _bind((str(self._first_address + len(self._ports)) if _LINUX else "127.0.0.1", 0))
                self._ports[node] = _Port(node, bound, bound.getsockname())
            return self._ports[node].address

    def follow(self, nodes: Iterable[str]) -> None:
        """Brings these Nodes' ports up to date now, which the thread does within a moment."""
        with self._lock:
            for port in filter(None, map(self._ports.get, nodes)):
                if (answer := self._answer_of(port.node)) is not port.answer:
                    self._change(port, answer)

    def stop(self) -> None:
        self.stopped.set()
        self._thread.join()
        with self._lock:
            self._selector.close()
            while self._ports:
                self._ports.popitem()[1].socket.close()

    def _change(self, port: _Port, answer: Answer) -> None:
        if port.answer in _SPEAKING:
            self._selector.unregister(port.socket)
        if Answer.REFUSING in (answer, port.answer) or answer is _UNATTENDED:  # These need a new socket.
            with contextlib.suppress(OSError):  # A child that is being started has a copy, which must not listen on.
                port.socket.shutdown(socket.SHUT_RDWR)
            port.socket.close()
            port.socket = _bind(port.address)
        port.answer = answer
        if answer is _UNATTENDED:
            return
        if answer is Answer.REFUSING:
            port.socket.close()
        elif answer is Answer.DARK:
            _fill_backlog(port)
        else:
            port.socket.listen(socket.SOMAXCONN)
        if answer in _SPEAKING:
            self._selector.register(port.socket, selectors.EVENT_READ, port)

    def _serve(self) -> None:
        next_check = 0.0
        while not self.stopped.is_set():
            ready = [key.data for key, _ in self._selector.select(_SHORTEST_PAUSE)]
            if time.monotonic() >= next_check:
                self.follow(list(self._ports))
                next_check = time.monotonic() + max(_SHORTEST_PAUSE, len(self._ports) / _CHECKS_A_SECOND)
            for port in ready:
                with self._lock, contextlib.suppress(OSError):
                    if port.answer in _SPEAKING:
                        threading.Thread(target=self._speak, args=(port, port.socket.accept()[0]), daemon=True).start()

    def _speak(self, port: _Port, connection: socket.socket) -> None:
        with contextlib.suppress(OSError), connection:
            connection.settimeout(60)
            context = kubelet_context(port.node if port.answer is Answer.KUBELET else "stranger")
            with context.wrap_socket(connection, server_side=True) as secured:
                self.handshakes.append(port.node)
                LogHandler(secured, self.log_folder, self.stopped)


def _bind(address: tuple[str, int]) -> socket.socket:
    bound = socket.socket()
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # Its old connections may linger.
    bound.bind(address)
    bound.setblocking(False)
    return bound


def _fill_backlog(port: _Port) -> None:
    """Linux drops attempts to connect while a listener's queue is full. That needs no firewall, and so no root."""
    port.socket.listen(0)
    with socket.socket() as filler:
        filler.settimeout(0.01)  # The queue may be full already.
        filler.connect_ex(port.address)
