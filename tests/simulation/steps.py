"""What each step of a schedule does to the world. Each function returns how long its trouble lasts."""

from dataclasses import replace

from nodelife.core.model.node import SHUTDOWN, Taint
from nodelife.sandbox import faults
from nodelife.sandbox.cloud import HOME
from nodelife.sandbox.exchange import Response, failure
from tests.simulation.api import READS, WRITES
from tests.simulation.network import DARK, FROZEN, KUBELET, REFUSING, Answer
from tests.simulation.watches import WATCH_TIMEOUT

_AZURE_FAULTS = {
    "deny": faults.denial,
    "empty lists": faults.empty_lists,
    "throttle": faults.throttled(30),
    "no role": faults.no_role,
    "server error": faults.server_error,
    "reset": faults.reset,
    "hang": faults.hang,
    "accepted": faults.always(Response(202)),
}
_API_FAULTS = {"lost replies": "lost reply", "api hangs": "hang", "api errors": 500}
_STALLS = (KUBELET, KUBELET, DARK, DARK, REFUSING, FROZEN)
_CALLS = (WRITES, WRITES | READS, {"hold_lease"}, {"pods", "attachments", "delete_pod", "fail_pod"})


def take(world, step):
    first = world.machines[step.target % len(world.machines)]
    vm = world.cloud.vms.get(first.id.lower(), first)
    for side in (_strike_machines, _strike_network, _strike_azure, _strike_cluster, _strike_replicas):
        if (seconds := side(world, step, vm)) is not None:
            return seconds
    raise ValueError(step.kind)


def closed_lists(request):
    return failure(429, "OperationNotAllowed", retry_after=1200) if request.operation == "list-instances" else None


def _strike_machines(world, step, vm):
    match step.kind:
        case "stall":
            world.stall([vm], step.seconds, _STALLS[step.variant % 6])
        case "stall pool":
            pool = vm.id.rpartition("/")[0]
            members = [other for other in world.machines if other.id.rpartition("/")[0] == pool]
            world.stall(members, step.seconds, _STALLS[step.variant % 6])
        case "delete":
            world.delete(vm, stays_listed=step.seconds if step.variant % 3 == 0 else 0)
            return step.seconds if step.variant % 3 == 0 else 0
        case "delete slowly" | "fail to delete":
            if step.variant % 2:  # It goes dark long before Azure shows it powered off.
                world.stall([vm], step.seconds)
            world.delete(vm, takes=step.seconds, fails=step.kind == "fail to delete")
        case "delete node":  # As the autoscaler does, with the machine before it or after it. Or by mistake.
            if step.variant % 3:
                world.timeline.after(step.seconds * (step.variant % 3 - 1), world.delete, vm)
            world.timeline.after(step.variant / 2, world.cluster.remove, vm.hostname)
            return step.seconds + step.variant
        case "delete named machine":
            world.cloud.delete(*(other for other in list(world.cloud.vms.values()) if other.hostname == "spare-0"))
            return 0
        case "deallocate slowly":
            world.set_power(vm, "deallocating")
            world.timeline.after(step.seconds, world.set_power, vm, "deallocated")
        case "create":
            world.delete(vm)
            lag = min(step.seconds, 240) * (step.variant % 2)
            world.create(vm, lag=lag, replace_node=step.variant % 4 < 2)
            return lag + 1
        case "take id":
            world.delete(vm)
            world.create(vm, has_kubelet=False)
            return 0
        case "stop" | "hibernate":
            world.set_power(vm, "deallocated", hibernated=step.kind == "hibernate")
            if step.variant % 3 == 0:
                return 0
            world.timeline.after(step.seconds, world.set_power, vm, "running")
        case "delete pool":
            world.cloud.delete(world.cloud.sets.get(vm.owner.id.lower()) if vm.owner else vm)
            return 0
        case "delete group":
            world.cloud.delete(vm.group if vm.group != HOME or step.variant == 0 else None)
            return 0
        case _:
            return None
    return step.seconds


def _strike_network(world, step, vm):
    match step.kind:
        case "drop knocks" | "intercept knocks":
            region = ("", vm.group.id, vm.id.rpartition("/")[0])[step.variant % 3]
            world.network.obstruct(DARK if step.kind == "drop knocks" else FROZEN, region, step.seconds)
        case "reuse address":  # By another Node, by a kubelet of another cluster, or by any other host.
            other = world.machines[(step.target + 1) % len(world.machines)].hostname
            answers = (Answer(KUBELET, other if other != vm.hostname else "x"), Answer(KUBELET, "x"), Answer(REFUSING))
            world.delete(vm)
            world.network.reuse(vm.hostname, answers[step.variant % 3], step.seconds)
        case _:
            return None
    return step.seconds


def _strike_azure(world, step, vm):
    match step.kind:
        case "deny one":
            world.outage(vm.id, faults.denial, step.seconds)
        case "blip":  # The lists are empty, and a denial begins and ends within one round of proof.
            world.stall([vm], step.seconds)
            world.outage(vm.group.id, faults.empty_lists, step.seconds)
            world.outage(vm.group.id, faults.denial, step.seconds, spares=1, hits=1 + step.variant % 2)
        case "close lists":  # This and the next are no reason for any other Node to wait.
            world.outage(vm.owner.id if vm.owner else vm.id, closed_lists, 1200)
            return 0
        case "break machine":
            world.break_machine(vm)
            return 0
        case "slow azure":
            world.slow_down(world.azure, (2, 5, 12)[step.variant % 3], step.seconds)
        case kind if kind in _AZURE_FAULTS:
            regions = (vm.owner.id if vm.owner else vm.group.id, vm.group.id, f"/subscriptions/{vm.group.subscription}")
            # Outages that begin or end at a request, not at a time, are the ones that fall inside a proof.
            limits = [{}, {}, {"spares": 1 + step.target % 4}, {"hits": 1 + step.target % 5}][step.variant // 3]
            world.outage(regions[step.variant % 3], _AZURE_FAULTS[kind], step.seconds, **limits)
        case _:
            return None
    return step.seconds


def _strike_cluster(world, step, vm):
    match step.kind:
        case "api outage":
            world.api_outage(step.seconds)
        case "slow api":
            world.slow_down(world.cluster, (1, 2, 3)[step.variant % 3], step.seconds)
        case "lock":
            world.lock(step.seconds, "aks-rp" if step.variant else "cloud-controller-manager")
        case "pause":
            world.pause(step.seconds)
        case "pause in a read":
            world.pause_during_next_read(within=60, seconds=step.seconds)
            return 60 + step.seconds
        case "dead webhook":
            world.delete(vm)
            world.break_webhook(step.seconds, hangs=step.variant % 2)
        case "slow pod lists":
            world.cluster.seconds_to_list_pods = 1 + step.variant
            return 0
        case "no rights":
            world.take_rights(step.seconds)
        case "others' marks":
            _mark_as_someone_else(world, vm.hostname, step.variant)
            return 0
        case kind if kind in _API_FAULTS:
            world.api_fault(
                _API_FAULTS[kind], _CALLS[step.variant % 4], step.seconds, hits=(1, 3, 1000)[step.variant // 4]
            )
        case _:
            return None
    return step.seconds


def _strike_replicas(world, step, vm):
    match step.kind:
        case "kill leader":
            world.kill_leader()
            return 0
        case "lose own pool":
            world.cloud.delete(world.cloud.sets.get(vm.owner.id.lower()) if vm.owner else vm)
            world.kill_leader()
            return 0
        case "stop leader":
            world.stop_leader()
            return 0
        case "bad ledger":
            world.spoil_ledger()
            world.kill_leader()
            return 0
        case "dead watch":
            world.watches_go_dead()
            return WATCH_TIMEOUT
        case "cut off leader":
            world.cut_off_leader(step.seconds)
        case "slow watch":
            world.delay_watches((1, 4, 12)[step.variant % 3], step.seconds)
        case "cut watches":
            world.cut_watches(every=20, seconds=step.seconds)
        case _:
            return None
    return step.seconds


def _mark_as_someone_else(world, name, variant):
    if (node := world.cluster.nodes.get(name)) is None:
        return
    if variant % 3 == 0 and not node.cordoned:
        world.cordon_as_someone_else(name)
    elif (taint := SHUTDOWN if variant % 3 == 1 else Taint("dedicated", "NoSchedule")) not in node.taints:
        world.cluster.put(replace(node, taints=(*node.taints, taint)))
