"""The dashboard's queries and the PodMonitor, as Prometheus' own code reads them."""

import json
import re

import pytest
import yaml

from tests.support.helm import template
from tests.support.manifests import MANIFESTS, build, of_kind, pod_of, render
from tests.support.metrics import every_sample
from tests.support.promtool import promtool, run_rule_tests


@pytest.mark.parametrize("cluster", ["", "chosen"])
def test_every_query_finds_our_metrics_in_one_cluster_and_the_labels_of_its_legend(tmp_path, cluster):
    monitoring = {"clusterLabel": "site", "dashboard": {"enabled": True}}
    (stored,) = of_kind(template(role="beside", monitoring=monitoring), "ConfigMap")
    targets = [target for panel in json.loads(stored["data"]["nodelife.json"])["panels"] for target in panel["targets"]]

    def series(sample, **labels):
        labels = sample.labels | {"job": "nodelife", "pod": "a", "site": cluster} | labels
        return sample.name + "{" + ",".join(f'{name}="{value}"' for name, value in labels.items() if value) + "}"

    def check(target):
        query = target["expr"].replace("$job", ".*").replace("$__rate_interval", "5m").replace("$cluster", cluster)
        labels = re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
        for label in labels:  # Where it is missing, the series gets the label `lacks`.
            query = f'label_replace({query}, "lacks", "{label}", "{label}", "")'
        expression = f"group by (lacks) ({query} >= 0)"
        return {"expr": expression, "eval_time": "10m", "exp_samples": [{"labels": "{}", "value": 1}]}

    names = [series(sample) for sample in every_sample()]
    (nodes,) = [sample for sample in every_sample() if sample.name == "nodelife_nodes"]
    names += [series(nodes, reason=reason) for reason in ("Unresponsive", "KubeletAnswers")]
    rising = [{"series": name, "values": "1+1x10"} for name in names]
    tests = [{"interval": "1m", "input_series": rising, "promql_expr_test": list(map(check, targets))}]

    output = run_rule_tests(tmp_path, {"groups": []}, tests)

    assert "SUCCESS" in output, output
    assert all('{site="$cluster",' in target["expr"] for target in targets)


def label_names(pod_labels):
    return {f"__meta_kubernetes_pod_label_{re.sub(r'[./-]', '_', key)}": value for key, value in pod_labels.items()}


def discovered(address, pod):
    """Prometheus' targets for a pod: one for each port, and one for each container without. Debian's promtool lacks
    the code that makes them."""
    for container in pod["spec"]["containers"]:
        for port in container.get("ports", [{"name": ""}]):
            own = {"ip": address, "container_name": container["name"], "container_port_name": port["name"]}
            labels = {f"__meta_kubernetes_pod_{key}": value for key, value in own.items()}
            host = f"[{address}]" if ":" in address else address
            target = f"{host}:{port['containerPort']}" if port["name"] else host
            yield {"targets": [target], "labels": labels | label_names(pod["metadata"]["labels"])}


def relabelling(monitor, endpoint):
    """What the Prometheus operator makes of one endpoint of a PodMonitor."""
    wanted = label_names(monitor["selector"]["matchLabels"])
    wanted |= {"__meta_kubernetes_pod_container_port_name": endpoint["port"]} if "port" in endpoint else {}
    return [{"action": "keep", "source_labels": [name], "regex": value} for name, value in wanted.items()] + [
        {re.sub("[A-Z]", lambda upper: f"_{upper[0].lower()}", key): value for key, value in rule.items()}
        for rule in endpoint.get("relabelings", ())
    ]


def scraped(folder, objects, workloads):
    """The addresses that the PodMonitor among the objects selects. promtool only lists them, and calls none."""
    (monitor,) = [item["spec"] for item in objects if item["kind"] == "PodMonitor"]
    targets = [target for address, workload in workloads.items() for target in discovered(address, pod_of(workload))]
    addresses = []
    for endpoint in monitor["podMetricsEndpoints"]:
        job = {"job_name": "nodelife", "static_configs": targets, "relabel_configs": relabelling(monitor, endpoint)}
        (folder / "prometheus.yaml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
        output = promtool(folder, "check", "service-discovery", "--timeout=1s", "prometheus.yaml", "nodelife")
        addresses += [target["labels"]["__address__"] for target in json.loads(output) if target["labels"]]
    return sorted(addresses)


def test_prometheus_finds_each_of_our_containers_once_and_never_the_neighbours(tmp_path):
    chart, sidecar = template(role="beside", monitoring={"enabled": True}), render("sidecar", tmp_path)
    workloads = {
        "192.0.2.1": render("deployment", tmp_path),
        "192.0.2.2": render("static-pod", tmp_path),
        "192.0.2.3": sidecar,
        "2001:db8::4": sidecar,
    }

    assert scraped(tmp_path, chart, workloads | {"192.0.2.5": chart}) == ["192.0.2.5:8080"]
    assert scraped(tmp_path, build(MANIFESTS / "monitoring"), workloads) == [
        "192.0.2.1:8080",
        "192.0.2.2:10289",
        "192.0.2.3:10289",
        "[2001:db8::4]:10289",
    ]
