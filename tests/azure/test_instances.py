"""The Python API, and with it how each of Azure's answers is read."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from azure.core.credentials import AccessToken

from nodelife import Instances, InvalidProviderID, UnknownInstanceState
from nodelife.sandbox import faults
from nodelife.sandbox.azure_server import AzureServer
from nodelife.sandbox.cloud import Group, Kind, Vm
from nodelife.sandbox.exchange import Response, failure
from nodelife.sandbox.resources import vm_json


def operations(azure):
    return [request.operation for request in azure.arm.requests]


def test_exists_comes_from_one_list_and_does_not_exist_only_from_an_exact_read(azure, connect):
    gone, *alive = azure.cloud.scale_set("pool", 150)
    azure.cloud.delete(gone)
    instances = connect()

    answers = instances.instances_exist_by_provider_id(vm.provider_id for vm in (*alive, gone))

    assert answers == {vm.provider_id: vm is not gone for vm in (*alive, gone)}
    assert operations(azure) == ["list-instances", "list-instances", "get-instance"]


def test_the_cache_hides_a_change_until_a_refresh_and_never_a_new_machine(azure, connect, machine):
    instances = connect()
    assert not instances.instance_shutdown_by_provider_id(machine.provider_id)
    machine.power = "deallocated"
    assert not instances.instance_shutdown_by_provider_id(machine.provider_id)

    instances.refresh(machine.provider_id)

    assert instances.instance_shutdown_by_provider_id(machine.provider_id)
    assert instances.instance_exists_by_provider_id(azure.cloud.add(Vm("1", "late", owner=machine.owner)).provider_id)


@pytest.mark.parametrize("kind", [None, Kind.FLEXIBLE, Kind.AVAILABILITY_SET])
def test_the_power_state_of_a_plain_vm_is_read_exactly(azure, connect, kind):
    vms = azure.cloud.plain_vms("vm", 5, kind=kind)
    for vm, power in zip(vms, ("running", "stopped", "deallocating", "stopped", "stopped"), strict=True):
        vm.power = power
    vms[3].provisioning, vms[4].provisioning = "Creating", "Deleting"

    answers = connect().instances_shutdown_by_provider_id(vm.id for vm in vms)

    assert list(answers.values()) == [False, True, True, False, False]
    assert {request.status for request in azure.arm.requests} == {200}


def test_threads_share_one_refresh_and_one_sign_in(azure, connect):
    vms, instances, azure.latency = azure.cloud.scale_set("pool", 16), connect(), 0.3

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(instances.instance_exists_by_provider_id, [vm.provider_id for vm in vms]))
    assert (operations(azure), len(azure.login.sign_ins)) == (["list-instances"], 1)


@pytest.mark.parametrize("code", ["NotFound", "ResourceNotFound", "ParentResourceNotFound", "ResourceGroupNotFound"])
def test_these_404s_mean_gone(azure, connect, machine, code):
    azure.arm.fault = faults.always(failure(404, code))

    assert connect().instance_exists_by_provider_id(machine.provider_id) is False


@pytest.mark.parametrize("fault", [lambda arm: faults.empty_lists, faults.empty_first_page])
def test_an_empty_list_or_page_is_not_an_absence(azure, connect, machine, fault):
    azure.arm.fault = fault(azure.arm)

    assert connect().instance_exists_by_provider_id(machine.provider_id) is True


UNKNOWN = {
    "wrong subscription": faults.wrong_subscription,
    "no role": faults.no_role,
    "server error": faults.server_error,
    "a proxy's 404": faults.proxy_page,
    "a 404 that only says so": faults.always(failure(404, "Other", "ResourceNotFound")),
    "a 400 with the code of a 404": faults.always(failure(400, "ResourceNotFound")),
    "an empty object": faults.wrong_shape,
    "another machine": faults.always(Response(200, vm_json(Vm("other", "other"), with_view=True))),
    "no content": faults.always(Response(204)),
    "a reset": faults.reset,
    "a long Retry-After": faults.throttled(1200),
    "an unregistered provider": faults.always(failure(409, "MissingSubscriptionRegistration")),
}


@pytest.mark.parametrize("on_lists_too", [True, False])
@pytest.mark.parametrize("fault", UNKNOWN.values(), ids=list(UNKNOWN))
def test_all_else_raises_and_is_not_retried(azure, connect, machine, fault, on_lists_too):
    azure.cloud.delete(machine)
    azure.arm.fault = lambda request: fault(request) if on_lists_too or not request.is_list else None

    with pytest.raises(UnknownInstanceState):
        connect().instance_exists_by_provider_id(machine.provider_id)
    assert len(azure.arm.requests) == (1 if on_lists_too else 2)


@pytest.mark.parametrize("later_page", [failure(500, "InternalError"), failure(404, "ParentResourceNotFound")])
def test_a_failed_later_page_is_unknown(azure, connect, later_page):
    last = azure.cloud.scale_set("pool", 101)[-1]
    azure.arm.fault = lambda request: later_page if "$skiptoken" in request.query else None

    with pytest.raises(UnknownInstanceState):
        connect().instance_exists_by_provider_id(last.provider_id)


def test_a_deleted_group_whose_role_went_with_it_is_unknown(azure, connect):
    (vm,) = azure.cloud.plain_vms("vm", 1, Group("Workers"))
    azure.arm.roles = [vm.group.id]
    azure.cloud.delete(vm.group)

    with pytest.raises(UnknownInstanceState, match="403 AuthorizationFailed"):
        connect().instance_exists_by_provider_id(vm.provider_id)


@pytest.mark.parametrize("lure", ["nextLink", "redirect"])
def test_the_token_goes_to_no_other_host(azure, connect, machine, tls, lure):
    other, visits = AzureServer(tls, latency=0), []
    other.respond = lambda request: visits.append(request) or failure(404, "NotFound")
    link = other.url + machine.id
    page, redirect = Response(200, {"value": [], "nextLink": link}), Response(307, None, {"Location": link})
    azure.arm.fault = faults.always(page if lure == "nextLink" else redirect)

    with pytest.raises(UnknownInstanceState):
        connect().instance_exists_by_provider_id(machine.provider_id)
    other.stop()
    assert visits == []


def test_an_error_that_quotes_the_token_is_redacted(azure, connect, machine):
    azure.arm.fault = lambda request: failure(403, "AuthorizationFailed", request.headers["authorization"])

    with pytest.raises(UnknownInstanceState, match=r"Bearer \[redacted\]"):
        connect().instance_exists_by_provider_id(machine.provider_id)


def test_any_credential_serves_and_a_bad_id_sends_nothing(azure, machine):
    class Credential:
        def get_token(self, *scopes, **options):
            return AccessToken(azure.login.issue(scopes[0]), int(time.time()) + 3600)

    instances = Instances.from_credential(Credential(), resource_manager_endpoint=azure.url)

    with pytest.raises(InvalidProviderID):
        instances.instances_exist_by_provider_id([machine.provider_id, "aws:///i-1"])
    assert azure.arm.requests == []
    assert instances.instance_exists_by_provider_id(machine.provider_id)
    assert azure.login.sign_ins == [f"{azure.login.audience}/.default"]
