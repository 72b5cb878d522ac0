"""Provider IDs, selectors, durations and foreign text."""

from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodelife.core.brakes import parse_ledger
from nodelife.core.errors import InvalidProviderID
from nodelife.core.model.ids import parse_provider_id, url_path
from nodelife.core.model.selector import Selector
from nodelife.core.text import excerpt, parse_duration

GROUP = "/subscriptions/sub/resourceGroups/My_Group.1/providers/Microsoft.Compute"
INSTANCE = f"{GROUP}/virtualMachineScaleSets/Pool_a/virtualMachines/12"
seeded = settings(derandomize=True, database=None, max_examples=200, deadline=None)


@pytest.mark.parametrize(
    "spelling",
    [
        f"azure://{INSTANCE}",
        f"azure:///{INSTANCE}",
        f"AZURE://{INSTANCE.upper()}",
        INSTANCE.lower(),
        f"azure://{GROUP}/virtualMachineScaleSets/Pool_a/virtualMachines/pool_A_12",
    ],
)
def test_every_spelling_names_the_same_machine(spelling):
    assert parse_provider_id(spelling) == parse_provider_id(INSTANCE)
    assert parse_provider_id(spelling).resource_id.lower() == INSTANCE.lower()


@pytest.mark.parametrize(
    "tail",
    [
        *(f"/virtualMachines/{name}" for name in ("..", "a?b", "a#b", "a%2Fb", "a\\b", "a b", "a\n", "", "a/b")),
        *(f"/virtualMachineScaleSets/p/virtualMachines/{name}" for name in ("00000a", "q_1", "-1", "\u0661")),
        "/disks/a",
    ],
)
def test_an_id_that_could_change_the_url_or_names_no_machine_is_refused(tail):
    with pytest.raises(InvalidProviderID):
        parse_provider_id(f"azure://{GROUP}{tail}")


@seeded
@given(st.text("ab./\\?#%;:@ {}\x00é", max_size=6))
def test_whatever_name_is_accepted_stays_one_segment_of_the_path(name):
    try:
        machine_id = parse_provider_id(f"{GROUP}/virtualMachines/{name}")
    except InvalidProviderID:
        return
    *folders, last = urlsplit(f"https://host{url_path(machine_id.resource_id)}").path.split("/")
    assert ("/".join(folders), unquote(last)) == (f"{GROUP}/virtualMachines", name)
    assert last not in (".", "..")


@seeded
@given(st.text())
def test_foreign_text_becomes_one_short_printable_line(text):
    assert excerpt(text, 40).isprintable() and len(excerpt(text, 40)) <= 40


@pytest.mark.parametrize(
    ("selector", "matches"),
    [
        ("a=1", True),
        ("a==2", False),
        ("a!=1", False),
        ("c!=1", True),
        ("a in (1, 2),b", True),
        ("a notin (1)", False),
        ("!c", True),
    ],
)
def test_selectors_match_as_in_kubernetes(selector, matches):
    assert Selector.parse(selector).matches({"a": "1", "b": ""}) is matches


def test_durations_have_units():
    assert [parse_duration(text) for text in ("0", "30s", "1.5m", "1h30m", "250ms")] == [0, 30, 90, 5400, 0.25]
    for text in ("", "30", "-5s", "5 m", "1d", "nans"):
        with pytest.raises(ValueError, match="is not a duration"):
            parse_duration(text)


@pytest.mark.parametrize(
    ("stored", "spent", "set_aside"),
    [
        ('{"uid-1": 1800000000}', {"uid-1": 1800000000}, []),
        ("", {}, []),
        ('{"a": 1e999, "b": NaN, "c": "x", "d": true, "e": 5}', {"e": 5}, ["a", "b", "c", "d"]),
        (f'{{"a": {"9" * 5000}, "e": 5}}', {"e": 5}, ["a"]),
        ("[1]", {}, ["[1]"]),
        ("[" * 100_000, {}, ["[" * 77 + "..."]),
    ],
    ids=["format 1", "empty", "not times", "too large", "not an object", "too deep"],
)
def test_the_stored_ledger_opens_and_what_cannot_be_read_is_set_aside(stored, spent, set_aside):
    assert parse_ledger(stored) == (spent, set_aside)


def test_a_selector_with_many_empty_values_is_refused_without_backtracking():
    with pytest.raises(ValueError):
        Selector.parse("a in (" + ", " * 200 + "!)")
