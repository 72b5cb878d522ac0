import re

import pytest
import yaml

from nodelife.core.model.reasons import Reason
from tests.support.manifests import MANIFESTS
from tests.support.metrics import every_sample
from tests.support.promtool import run_rule_tests

SPEC = yaml.safe_load((MANIFESTS / "monitoring/alerts.yaml").read_text())["spec"]
RULES = {rule["alert"]: rule for rule in SPEC["groups"][0]["rules"]}
# A series, its healthy and its troubled value, and the minutes of trouble before the alert fires.
STORIES = {
    "NodelifeKubeletAnswers": ('nodelife_nodes{state="hold",reason="KubeletAnswers"}', 0, 1, 1),
    "NodelifeUnresponsiveMachine": ('nodelife_nodes{state="keep",reason="Unresponsive"}', 0, 1, 5),
    "NodelifeDrainBlocked": ("nodelife_drains_blocked", 0, 1, 1),
    "NodelifeBlindToAzure": ('nodelife_nodes{state="hold",reason="AzureUnknown"}', 0, 3, 10),
    "NodelifeContradictedByWitness": ('nodelife_nodes{state="hold",reason="Contradicted"}', 0, 1, 2),
    "NodelifeNodeUndecided": ("nodelife_oldest_undecided_seconds", 700, 1900, 5),
    "NodelifeOrphanedMachines": ("nodelife_orphans", 0, 2, 60),
    "NodelifeCapReached": ('nodelife_nodes{state="hold",reason="DeletionLimit"}', 0, 4, 2),
    "NodelifeLiveMachineWithoutNode": ("nodelife_live_machines_without_node", 0, 1, 0),
}
RELEASED, DISCARDED = "nodelife_silence_to_eviction_seconds_count", 'nodelife_proof_rounds_discarded_total{cause="a"}'
WEEK = 7 * 24 * 60
# Series with a value for each minute, and whether the alert fires at some of those minutes.
LONGER_STORIES = {
    # The replica stops leading, recovers, and then is gone.
    "NodelifeNoLeader": (
        {'nodelife_leader{pod="a"}': "1x99 0x19 1x79 stale"},
        {104: False, 106: True, 125: False, 204: False, 206: True},
    ),
    # One Node every five minutes, then forty at once, then a restart.
    "NodelifeMassRelease": (
        {RELEASED: "0+0.2x100 60x29 0x20"},
        {100: False, 102: True, 115: False, 135: False},
    ),
    # A pause of three hours, and then one that outlasts its pod.
    "NodelifeStillPaused": (
        {'nodelife_paused{pod="a"}': "1x180 0x19 1x99 stale", 'nodelife_paused{pod="b"}': "_x302 1x200 0x20"},
        {180: False, 435: False, 445: True, 515: False},
    ),
    # The pod is replaced on the first day, and goes live on the eighth.
    "NodelifeStillInDryRun": (
        {'nodelife_dry_run{pod="a"}': "1x600 stale", 'nodelife_dry_run{pod="b"}': f"_x610 1x{WEEK} 0x20"},
        {WEEK - 5: False, WEEK + 5: True, WEEK + 615: False},
    ),
    # A short burst, and then one every four minutes for an hour.
    "NodelifeProofsDiscarded": (
        {DISCARDED: "1+5x4 21x95 21+0.25x60 36x30"},
        {12: False, 40: False, 125: False, 140: True, 180: False},
    ),
}


def in_cluster(name, series):
    metric, _, labels = series.partition("{")
    return f'{metric}{{cluster="{name}",{labels or "}"}' if name else series


def story(alert, cluster):
    """With a name for the cluster, a healthy one shares its Prometheus."""
    if alert in STORIES:
        series, healthy, troubled, minutes = STORIES[alert]
        values = {series: f"{healthy}+0x99 {troubled}+0x99 {healthy}+0x10"}
        expected = {99: False, 99 + minutes: False, 101 + minutes: True, 205: False}
    else:
        values, expected = LONGER_STORIES[alert]
    steady = f"{int(alert == 'NodelifeNoLeader')}x{max(expected)}"
    inputs = {in_cluster("healthy", series): steady for series in values if cluster}
    inputs |= {in_cluster(cluster, series): text for series, text in values.items()}
    return promtool_test(alert, cluster, inputs, expected)


def promtool_test(alert, cluster, inputs, expected):
    labels = RULES[alert]["labels"] | ({"cluster": cluster} if cluster else {})
    firing = [{"exp_labels": labels, "exp_annotations": RULES[alert]["annotations"]}]
    checks = [{"eval_time": f"{at}m", "alertname": alert, "exp_alerts": firing * on} for at, on in expected.items()]
    series = [{"series": name, "values": text} for name, text in inputs.items()]
    return {"interval": "1m", "input_series": series, "alert_rule_test": checks}


@pytest.mark.parametrize("alert", RULES)
def test_each_alert_fires_for_its_trouble_and_its_cluster_and_only_then(tmp_path, alert):
    never_scraped = promtool_test(alert, "", {}, {6: alert == "NodelifeNoLeader"})
    stories = [story(alert, ""), story(alert, "troubled"), never_scraped]

    output = run_rule_tests(tmp_path, {"groups": [{"name": "one", "rules": [RULES[alert]]}]}, stories)

    assert "SUCCESS" in output, output


def test_alerts_name_only_metrics_and_reasons_that_exist_and_have_a_runbook():
    expressions = " ".join(rule["expr"] for rule in RULES.values())

    assert set(re.findall(r"nodelife_\w+", expressions)) <= {sample.name for sample in every_sample()}
    assert set("|".join(re.findall(r'reason=~?"(.*?)"', expressions)).split("|")) <= set(Reason)
    assert all("nodelife " in rule["annotations"]["runbook"] for rule in RULES.values())
