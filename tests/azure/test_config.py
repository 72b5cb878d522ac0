"""azure.json as people save it."""

import base64
import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodelife.azure.config.settings import AzureConfig, config_from_file, parse_config, parse_layers
from nodelife.core.errors import ConfigError

SECRET = "p#ss //w0rd, }"
KEYS = {"tenantId": "0123", "aadClientSecret": SECRET, "useManagedIdentityExtension": True, "vmssVmsCacheTTL": 90}
CLEAN = json.dumps(KEYS, indent=2)
EXPECTED = AzureConfig("file", tenant="0123", client_secret=SECRET, use_managed_identity=True, scale_set_ttl=90)
AS_YAML = f"tenantId: 0123\naadClientSecret: '{SECRET}'\nuseManagedIdentityExtension: True # yes\nvmssVmsCacheTTL: 90\n"


def parse(content, **environ):
    return parse_config(content if isinstance(content, bytes) else content.encode(), "file", environ)


SAVED = {
    "clean": CLEAN,
    "YAML": AS_YAML,
    "YAML with a marker, tabs and CRLF": "---\r\n" + AS_YAML.replace(": ", ":\t").replace("\n", "\r\n"),
    "key case": json.dumps({key.upper(): value for key, value in KEYS.items()}),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 from PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-be"),
    "UTF-16, little-endian, with no mark": AS_YAML.encode("utf-16-le"),
    "UTF-32": CLEAN.encode("utf-32"),
    "two byte order marks": ("\ufeff" + CLEAN).encode("utf-8-sig"),
    "tabs": json.dumps(KEYS, indent="\t"),
    "True": CLEAN.replace("true", "True"),
    "quoted values with spaces": json.dumps({key: f" {value} " for key, value in KEYS.items()}),
    "comments": "// top\n" + CLEAN.replace(",\n", ", // why\n", 1).replace("{\n", "{ /* a\nb */ # c\n"),
    "trailing comma": CLEAN.replace("\n}", ",\n}"),
    "empty strings and nulls": json.dumps(KEYS | {"cloud": "", "aadClientCertPath": None, "enableForceDelete": ""}),
    "placeholders": json.dumps(KEYS | {"aadClientId": "msi"}),
    "unknown keys": json.dumps(KEYS | {"tags": {"tenantId": "other"}, "routes": [1, [2]]}),
    "an alias": AS_YAML.replace("tenantId: 0123", "other: &id 0123\ntenantId: *id\nlist: &l [1]\nagain: [*l, *l]"),
    "one key twice, with one value": json.dumps(KEYS | {"TenantID": "0123"}),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=list(SAVED))
def test_a_file_as_people_save_it_reads_like_a_clean_one(content):
    assert parse(content) == EXPECTED


@pytest.mark.parametrize("value", ["1e10", "0x1F", "2024-01-01", "007", "1_000", "no", "12:30", "a //b", "a/*b*/"])
def test_a_secret_that_looks_like_a_number_or_a_date_stays_text(value):
    assert parse(f"aadClientSecret: {value}").client_secret == value


REFUSED = {
    "sets the key tenantId more than once": json.dumps(KEYS | {"TENANTID": "other"}),
    "is still base64": base64.b64encode(CLEAN.encode()),
    "is not valid JSON at line 4": CLEAN.replace('"useManagedIdentityExtension":', "]"),
    "The key vmssVmsCacheTTL in file must be a number": json.dumps(KEYS | {"vmssVmsCacheTTL": SECRET}),
    "must be true or false": json.dumps({"useManagedIdentityExtension": SECRET}),
    "must be a single value": json.dumps({"aadClientSecret": [SECRET]}),
    "is larger than 1 MiB": CLEAN + " " * 2**20,
    "nested too deeply|maximum nesting depth": '{"a": ' + "[" * 100_000,
    "is not valid YAML at line 1": "aadClientSecret: *w0rd",
    "at line 2: .*tab": "tags:\n\ta: b",
    "merges keys with << at line 2": "a: &a {tenantId: t}\n<<: *a",
    "a no-break space at line 2": CLEAN.replace(": ", ":\xa0"),
    "a no-break space at line 1": AS_YAML.replace(": ", ":\xa0", 1),
    "a code fence at line 1": f"```json\n{CLEAN}\n```",
    "is not a mapping": f"- {SECRET}",
    "a Secret's manifest": "kind: Secret\ndata: {cloud-config: e30=}",
    "curly quotes at line 2": CLEAN.replace('"tenantId"', "\u201ctenantId\u201d"),
    "is empty": "\n# nothing\n",
    "is not UTF-8 or UTF-16": b'{"a": "\xff"}',
}


@pytest.mark.parametrize("complaint", REFUSED)
def test_what_is_ambiguous_or_hostile_is_refused_without_showing_a_secret(complaint):
    with pytest.raises(ConfigError, match=complaint) as refusal:
        parse(REFUSED[complaint])

    assert "w0rd" not in str(refusal.value)


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(
    st.sampled_from([CLEAN, AS_YAML]), st.integers(0, len(CLEAN)), st.text("{}[]\"':,#/*&!|>-\t\n\\\x00 a", max_size=4)
)
def test_damage_gives_a_clear_error_or_a_result_and_never_a_traceback(text, at, damage):
    try:
        outcome = repr(parse(text[:at] + damage + text[at + 1 :]).source)
    except ConfigError as error:
        outcome = str(error)

    assert "file" in outcome and "w0rd" not in outcome


def test_variables_beat_the_file_and_a_token_file_alone_selects_workload_identity():
    variables = {"AZURE_TENANT_ID": "t", "ARM_TENANT_ID": "u", "ARM_SUBSCRIPTION_ID": "s"}

    assert parse(CLEAN, AZURE_CLIENT_SECRET="", AZURE_FEDERATED_TOKEN_FILE="/f", **variables) == replace(
        EXPECTED, tenant="t", subscription="s", token_file="/f", use_workload_identity=True
    )


def test_the_shorter_ttl_serves_the_one_cache_of_vms():
    assert parse("nonVmssUniformNodesCacheTTLInSeconds: 900").group_ttl == 900
    assert parse("nonVmssUniformNodesCacheTTLInSeconds: 900\navailabilitySetsCacheTTLInSeconds: 60").group_ttl == 60


def test_the_path_comes_from_the_flag_then_the_variable(tmp_path):
    for name in ("flag", "variable"):
        (tmp_path / name).write_text(f"tenantId: {name}")
    environ = {"AZURE_CREDENTIAL_FILE": str(tmp_path / "variable")}

    assert [config_from_file(path, environ).tenant for path in (str(tmp_path / "flag"), None)] == ["flag", "variable"]
    assert SECRET not in repr(EXPECTED)


def test_a_secret_is_laid_over_the_file_key_by_key_and_a_flaw_is_blamed_on_its_layer():
    secret = b"AADCLIENTID: app\nuseManagedIdentityExtension: false\ntenantId: ''\nvmssVmsCacheTTL: 30\n"
    file = json.dumps(KEYS | {"aadClientId": "", "vmssVirtualMachinesCacheTTLInSeconds": 70}).encode()

    assert parse_layers([(secret, "the Secret"), (file, "file")], {}) == replace(
        EXPECTED, source="the Secret over file", client_id="app", use_managed_identity=False, scale_set_ttl=30
    )
    with pytest.raises(ConfigError, match="The key vmssVmsCacheTTL in file must"):
        parse_layers([(b"tenantId: t", "the Secret"), (b"vmssVmsCacheTTL: soon", "file")], {})
