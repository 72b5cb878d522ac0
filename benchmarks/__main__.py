"""Measures any controller's command line in the sandbox. See docs/performance.md."""

import json
import multiprocessing
import os
import platform
import shlex
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from benchmarks.bench import Figures
from benchmarks.scenarios import SCENARIOS, USUAL, Job, Outcome, plan, run
from nodelife.core.version import VERSION
from nodelife.sandbox.processes import NODELIFE

_STAGGER_SECONDS = 6  # Starting a control plane is the costly part, so no two start together.
_RESULTS = Path(__file__).with_name("results.json")


@click.command()
@click.argument("scenarios", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--command", help="The controller. It is given --kubeconfig and --cloud-config. Default: nodelife run.")
@click.option("--nodes", type=click.IntRange(20), multiple=True, help="Heartbeating Nodes. Default: the scenario's.")
@click.option("--runs", type=click.IntRange(1), help="Report the median of this many. Default: 3, or 1 if not usual.")
@click.option("--jobs", type=click.IntRange(1), default=5, help="Clusters at once, of those that mostly wait.")
@click.option("--timeout", type=click.IntRange(1), default=180, help="Seconds to wait for a workload to move.")
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Merge the figures into this JSON. Default: benchmarks/results.json, or none with --command.",
)
def main(
    scenarios: tuple[str, ...],
    command: str | None,
    nodes: tuple[int, ...],
    runs: int | None,
    jobs: int,
    timeout: int,
    output: Path | None,
) -> None:
    """Runs SCENARIOS. The usual ones, which are the default, take about 12 minutes."""
    words = shlex.split(command) if command else [*NODELIFE, "run"]
    if os.sep in words[0]:  # The controller runs in a folder of its own.
        words[0] = str(Path(words[0]).absolute())
    click.echo(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    planned, failed = plan(scenarios or USUAL, nodes, runs), False
    groups: dict[object, list[Job]] = defaultdict(list)
    for job in planned:
        groups["waiting" if job.mostly_waits else (job.names[0], job.nodes)].append(job)
    for key, group in groups.items():
        outcomes = defaultdict(list)
        for case, outcome in _run(group, words, timeout, jobs if key == "waiting" else 1):
            outcomes[case].append(outcome)
        for (name, size), results in outcomes.items():
            if errors := [result for result in results if isinstance(result, str)]:
                click.echo(f"{name} at {size} Nodes failed in {len(errors)} of {len(results)}: {errors[0]}", err=True)
                failed = True
            else:
                _report(name, size, results, output or (None if command else _RESULTS))
    raise SystemExit(int(failed))


def _run(jobs: list[Job], command: list[str], timeout: int, at_once: int) -> Iterator[tuple[tuple[str, int], Outcome]]:
    """Each cluster has a process of its own, since a sandbox's Azure and kubelets are threads."""
    pool, futures = ProcessPoolExecutor(at_once, multiprocessing.get_context("spawn"), max_tasks_per_child=1), []
    try:
        for number, job in enumerate(jobs):
            time.sleep(_STAGGER_SECONDS if 0 < number < at_once else 0)
            futures.append(pool.submit(run, job, command, timeout))
        for job, future in zip(jobs, futures, strict=True):
            yield from zip([(name, job.nodes) for name in job.names], future.result(), strict=True)
    finally:
        pool.shutdown(cancel_futures=True)


def _report(name: str, size: int, results: list[Figures], output: Path | None) -> None:
    """Stores each run beside the medians, so that a median hides no bad one."""
    each = {key: [round(result[key], 2) for result in results] for key in results[0]}
    medians = {key: round(statistics.median(values), 2) for key, values in each.items()}
    click.echo(f"{name:<25}{size:>5} Nodes  " + "  ".join(f"{key}={value:g}" for key, value in medians.items()))
    if output:
        known = json.loads(output.read_text()) if output.exists() else {}
        spread = {key: " ".join(f"{value:g}" for value in values) for key, values in each.items()}
        known.setdefault(name, {})[str(size)] = medians | {"runs": len(results), "each": spread, "version": VERSION}
        output.write_text(json.dumps(known, indent=2) + "\n")


if __name__ == "__main__":
    main()
