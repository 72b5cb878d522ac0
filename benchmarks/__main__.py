"""Measures any controller's command line in the sandbox. See docs/performance.md."""

import json
import os
import platform
import shlex
import statistics
from pathlib import Path

import click

from benchmarks import endurance, speed
from benchmarks.bench import Bench, Figures
from nodelife.sandbox.world import NODELIFE, World, site

SPEED = {
    "recovery-cold": speed.recovery_cold,
    "recovery-warm": speed.recovery_warm,
    "deleted-scale-set": speed.deleted_scale_set,
    "scale-in": speed.scale_in,
}
SCENARIOS = SPEED | {
    "large-scale-in": endurance.large_scale_in,
    "lingering": endurance.lingering,
    "joining": endurance.joining,
    "churn": endurance.churn,
}


@click.command()
@click.argument("scenarios", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--command", help="The controller. It is given --kubeconfig and --cloud-config. Default: nodelife run.")
@click.option("--nodes", type=click.IntRange(20), multiple=True, default=(500, 5000), help="Heartbeating Nodes.")
@click.option("--runs", type=click.IntRange(1), default=1, help="Report the median of this many runs.")
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="Also merge the figures into this JSON."
)
def main(
    scenarios: tuple[str, ...], command: str | None, nodes: tuple[int, ...], runs: int, output: Path | None
) -> None:
    """Runs SCENARIOS, by default the four about speed."""
    words = shlex.split(command) if command else [*NODELIFE, "run"]
    if os.sep in words[0]:  # The controller runs in a folder of its own.
        words[0] = str(Path(words[0]).absolute())
    click.echo(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in scenarios or SPEED:
        for size in nodes:
            try:
                results = [_run(name, words, size) for _ in range(runs)]
            except (TimeoutError, RuntimeError, OSError) as error:
                raise click.ClickException(f"{name} at {size} Nodes: {error}") from None
            medians = {key: round(statistics.median(result[key] for result in results), 1) for key in results[0]}
            click.echo(f"{name:<18}{size:>6} Nodes  " + "  ".join(f"{key}={value:g}" for key, value in medians.items()))
            if output:
                known = json.loads(output.read_text()) if output.exists() else {}
                known.setdefault(name, {})[str(size)] = medians | {"runs": runs}
                output.write_text(json.dumps(known, indent=2) + "\n")


def _run(name: str, command: list[str], nodes: int) -> Figures:
    with site(click.echo) as place, World(place) as world:
        bench = Bench(world, command, nodes)
        figures = SCENARIOS[name](bench)
        bench.check_survivors()
        return figures


main()
