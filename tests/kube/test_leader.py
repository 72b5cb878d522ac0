"""The election on a real API server. Time is a number that the tests advance."""

import threading

import pytest

from nodelife.kube.errors import KubeError
from nodelife.kube.leader import DISRUPTIONS_ANNOTATION, Elector
from nodelife.kube.leases import LeaseStore
from tests.support.sandbox import LEASES, eventually

LEASE = f"{LEASES}/nodelife"


class Election:
    def __init__(self, sandbox, proxy, client):
        self._api, self._proxy, self._client = sandbox.api, proxy, client
        self.now = 0.0

    def replica(self, name, published=None):
        return Elector(LeaseStore(self._client, "kube-system", "nodelife"), name, lambda: self.now, published)

    def leader(self, name):
        elector = self.replica(name)
        elector.attempt()
        assert elector.term() == 1
        self._proxy.requests.clear()
        return elector

    def stored(self):
        lease = self._api.get(LEASE)
        return lease["spec"]["holderIdentity"], lease["metadata"].get("annotations", {}).get(DISRUPTIONS_ANNOTATION)

    def methods(self):
        return [method for method, _ in self._proxy.requests]

    def edit_by_hand(self):
        self._api.patch(LEASE, {"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}})

    def lose_next_reply(self):
        fates = iter(["lose"])
        self._proxy.spoil = lambda method, path: None if method == "GET" else next(fates, None)


@pytest.fixture
def election(sandbox, proxy, client):
    return Election(sandbox, proxy, client)


def test_a_renewal_is_one_put_that_keeps_what_others_wrote(sandbox, election):
    leader = election.leader("a")
    election.edit_by_hand()
    sandbox.api.patch(LEASE, {"spec": {"strategy": "example.invalid/own"}})
    before = sandbox.api.get(LEASE)

    for _ in range(3):
        leader.attempt()

    after = sandbox.api.get(LEASE)
    assert (election.methods(), leader.term()) == (["PUT", "GET", "PUT", "PUT", "PUT"], 1)
    assert (after["metadata"]["labels"], after["metadata"]["annotations"]) == ({"team": "a"}, {"note": "b"})
    assert after["spec"].pop("renewTime") > before["spec"].pop("renewTime")
    assert after["spec"] == before["spec"]


@pytest.mark.parametrize("latency", [3, 8])
def test_the_leader_never_lapses_on_a_slow_server(election, proxy, latency):
    def slow(method, path):
        election.now += latency
        terms.append(leader.term())

    leader, terms, proxy.intercept = election.replica("a"), [], slow
    leader.attempt()
    terms.clear()
    for turn in range(3):
        leader.attempt()
        leader.store_ledger(f"turn {turn}")
        election.edit_by_hand()

    assert (set(terms), election.stored()) == ({1}, ("a", "turn 2"))


def test_a_standby_waits_out_a_stretched_lease_and_the_leader_stops_before_it(election, proxy):
    leader, standby = election.leader("a"), election.replica("b")
    proxy.intercept = lambda method, path: setattr(election, "now", election.now + 4)
    leader.attempt()
    leader.attempt()
    proxy.intercept = lambda method, path: None

    leading = []
    for _ in range(35):
        standby.attempt()
        leading.append("a" * bool(leader.term()) + "b" * bool(standby.term()))
        election.now += 1

    assert leading == ["a"] * 16 + [""] * 14 + ["b"] * 5


def test_a_shorter_lease_binds_the_leader_even_if_the_reply_is_lost(election, proxy):
    leader = election.leader("a")
    proxy.intercept = lambda method, path: setattr(election, "now", election.now + 8)
    leader.attempt()
    proxy.intercept = lambda method, path: None
    leader.attempt()
    election.lose_next_reply()

    with pytest.raises(KubeError):
        leader.attempt()

    election.now += 10
    assert leader.term() is None


@pytest.mark.parametrize("mishap", ["lose_next_reply", "edit_by_hand"])
def test_the_ledger_is_in_the_lease_when_storing_returns(election, mishap):
    leader = election.leader("a")
    getattr(election, mishap)()

    leader.store_ledger("spent")

    assert (election.stored(), leader.term()) == (("a", "spent"), 1)


def test_storing_renews_and_fails_when_it_is_refused_or_the_term_is_over(election, proxy):
    leader = election.leader("a")
    election.now = 9
    leader.store_ledger("first")
    election.now = 18
    assert leader.term() == 1

    proxy.intercept = lambda method, path: 503
    with pytest.raises(KubeError, match="503"):
        leader.store_ledger("second")
    proxy.intercept = lambda method, path: None
    election.now = 40
    leader.attempt()
    with pytest.raises(KubeError, match="no longer leads"):
        leader.store_ledger("from the old term", term=1)

    assert (leader.term(), election.stored()) == (2, ("a", "second"))


def test_a_renewal_does_not_queue_while_the_ledger_is_being_stored(election, proxy):
    leader, answer = election.leader("a"), threading.Event()
    proxy.intercept = lambda method, path: answer.wait(60) and None
    storing = threading.Thread(target=leader.store_ledger, args=("spent",))
    storing.start()
    eventually(election.methods)

    leader.attempt()
    answer.set()
    storing.join()

    assert (election.methods(), election.stored()) == (["PUT"], ("a", "spent"))


@pytest.mark.parametrize("comeback", ["attempt", "resign"])
def test_a_deposed_leader_never_writes_its_old_ledger_over_a_newer_one(election, comeback):
    old, new = election.leader("a"), election.replica("b")
    old.store_ledger("one")
    new.attempt()
    election.now = 16
    new.attempt()
    assert (new.term(), new.ledger) == (1, "one")
    new.store_ledger("one two")
    new.resign()

    getattr(old, comeback)()

    assert (election.stored(), old.ledger) == (("a" if comeback == "attempt" else "", "one two"), "one two")


def test_a_leader_whose_lease_was_taken_by_hand_stores_nothing(sandbox, election):
    leader = election.leader("a")
    theirs = {"metadata": {"annotations": {DISRUPTIONS_ANNOTATION: "theirs"}}, "spec": {"holderIdentity": "b"}}
    sandbox.api.patch(LEASE, theirs)

    with pytest.raises(KubeError, match="no longer leads"):
        leader.store_ledger("ours")

    assert (leader.term(), election.stored()) == (None, ("b", "theirs"))


def test_a_deleted_lease_comes_back_with_its_holder_and_its_ledger(sandbox, election):
    leader, standby = election.leader("a"), election.replica("b")
    leader.store_ledger("spent")
    standby.attempt()
    sandbox.api.send("DELETE", LEASE)

    standby.attempt()
    leader.attempt()

    assert (election.stored(), leader.term(), standby.term()) == (("a", "spent"), 1, None)


def test_a_replica_that_stepped_down_stays_out_until_it_stands_again(election):
    leader = election.leader("a")
    leader.store_ledger("spent")

    leader.step_down()

    assert leader.term() is None
    eventually(lambda: election.stored() == ("", "spent"))
    leader.attempt()
    assert (leader.term(), election.stored()) == (None, ("", "spent"))
    leader.stand_again()
    leader.attempt()
    assert (leader.term(), election.stored()) == (2, ("a", "spent"))


def test_resigning_frees_a_lease_that_was_won_without_a_reply(election):
    replica = election.replica("a")
    election.lose_next_reply()
    with pytest.raises(KubeError):
        replica.attempt()

    replica.resign()

    assert election.stored() == ("", None)


def test_only_the_leader_publishes_and_a_new_one_replaces_what_the_old_one_published(sandbox, election):
    old, new = election.replica("a", {"policy": "of a"}), election.replica("b", {"policy": "of b"})
    old.attempt()
    new.attempt()
    assert sandbox.api.get(LEASE)["metadata"]["annotations"] == {"policy": "of a"}

    old.resign()
    new.attempt()

    assert sandbox.api.get(LEASE)["metadata"]["annotations"] == {"policy": "of b"}
