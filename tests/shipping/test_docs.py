"""The install pages against what they describe."""

import json
import re
import subprocess

import pytest
import yaml

from tests.support.helm import CHART, documented, template
from tests.support.manifests import MANIFESTS, container_of, of_kind
from tests.support.project import ROOT

AN_ID = "11111111-2222-3333-4444-555555555555"


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_every_recipes_values_render():
    text = re.sub("YOUR-(CLIENT|SUBSCRIPTION)-ID", AN_ID, page("recipes.md"))
    blocks = [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)]
    *plain, argo, flux = blocks

    for values in [*plain, argo["spec"]["source"]["helm"]["valuesObject"], flux["spec"]["values"]]:
        assert container_of(of_kind(template(**values), "Deployment"))["image"].startswith("YOUR-REGISTRY/nodelife:")


def test_the_recipe_for_aks_automatic_asks_for_nothing_that_it_refuses():
    recipe = page("recipes.md").partition("## AKS Automatic")[2].replace("YOUR-CLIENT-ID", AN_ID)

    objects = template(namespace="nodelife", **yaml.safe_load(re.search(r"```yaml\n(.*?)```", recipe, re.DOTALL)[1]))

    assert "CriticalAddonsOnly" not in json.dumps(objects)
    assert "kube-system" not in {item["metadata"].get("namespace") for item in objects}


def test_the_schema_knows_exactly_the_values_that_values_yaml_describes():
    def compare(schema, values):
        assert set(schema["properties"]) - {"global"} == set(values)
        for key, inner in schema["properties"].items():
            if "properties" in inner and key not in ("resources", "affinity"):
                compare(inner, values[key])

    compare(json.loads((CHART / "values.schema.json").read_text()), yaml.safe_load((CHART / "values.yaml").read_text()))


def test_every_alert_is_described_with_its_severity():
    rules = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["rules"]

    described = re.findall(r"^\| `(Nodelife\w+)` \| (\w+)", page("monitoring.md"), re.MULTILINE)

    assert sorted(described) == sorted((rule["alert"], rule["labels"]["severity"]) for rule in rules)


@pytest.mark.parametrize("heading", ["Give it an Azure identity", "The role for deleting machines"])
def test_the_role_that_reaches_azure_names_the_readers_subscription(tmp_path, heading):
    (tmp_path / "manifests").symlink_to(MANIFESTS)
    (script,) = documented("install.md", heading)
    az = 'az() { if [ "$2" = definition ]; then cat "${5#@}"; fi; }\n'  # Shows what `az` would be given.

    shown = subprocess.check_output(["/bin/sh", "-ec", f"SUBSCRIPTION={AN_ID}\n{az}{script}"], cwd=tmp_path)

    role = json.loads(shown)
    assert role["AssignableScopes"] == [f"/subscriptions/{AN_ID}"]
    assert f'--role "{role["Name"]}"' in script


def test_no_page_advises_a_value_that_would_turn_other_controllers_back_on():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]

    assert [path.name for path in pages if "--controllers=*,-cloud-node-lifecycle" in path.read_text()] == []


def test_every_link_within_the_project_leads_to_a_file_and_a_heading():
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = path.parent / file if file else path
            assert target.exists() and (not anchor or anchor in anchors(target)), (path.name, file, anchor)
