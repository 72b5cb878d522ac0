"""`nodelife demo`"""

import importlib.util
import signal
import sys
from pathlib import Path

import click

from nodelife.cli.command import Command, run_until_stopped, switch
from nodelife.cli.screen import Progress, Screen, progress
from nodelife.core.errors import NodelifeError

_EXTRA_MODULES = ("cryptography", "jwt", "rattler")


class _Narrator:
    def __init__(self, shown: Progress) -> None:
        self._screen, self._shown = Screen(), shown

    def scene(self, title: str) -> None:
        self._screen.say()
        self._screen.say(title, "bold")

    def waiting(self, what: str) -> None:
        self._shown.tell(f"Waiting: {what}")

    def seen(self, what: str, seconds: float) -> None:
        self._screen.say(what, "green", first=f"   ok {seconds:3.0f}s  ")

    def quote(self, line: str) -> None:
        self._screen.say(line, "dim", first="      log:  ")


@click.command(cls=Command)
@switch("--keep", "Leave the sandbox up afterwards, until Ctrl-C.")
def demo(keep: bool) -> None:
    """Watch it work on a local cluster and a simulated Azure."""
    if not all(map(importlib.util.find_spec, _EXTRA_MODULES)):
        raise NodelifeError('The demo needs the extra "demo". In a clone, run: pip install ".[demo]"')
    from nodelife.sandbox.tour import Tour
    from nodelife.sandbox.world import World, site

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _interrupt_once)
    screen = Screen()
    screen.say(
        "Starting a real etcd, kube-apiserver and kube-controller-manager on loopback, with simulated kubelets and a "
        "simulated Azure. To save time, a Node is marked not Ready after 25s here, not 50s."
    )
    with site(screen.say) as place, World(place) as world:
        with progress("Starting") as shown:
            tour = Tour(world, _Narrator(shown))
            tour.play()
        if keep:
            _keep(screen, tour.leave_things_to_find())


def _interrupt_once(number: int, frame: object) -> None:
    """A second Ctrl-C must not cut the clean-up short."""
    for ignored in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ignored, signal.SIG_IGN)
    raise KeyboardInterrupt


def _keep(screen: Screen, variables: dict[str, str]) -> None:
    screen.say()
    screen.say(
        "The sandbox stays up until Ctrl-C, with the controller stopped and a new ghost and orphan. In a new shell:"
    )
    screen.say()
    for name, value in variables.items():
        click.echo(f"export {name}={value}")
    click.echo(f'export PATH="{Path(sys.executable).parent}:$PATH"')
    screen.say()
    for command in ("kubectl get nodes", "nodelife status", "nodelife explain spare000001", "nodelife orphans"):
        screen.say(command)
    run_until_stopped()
    while True:
        signal.pause()
