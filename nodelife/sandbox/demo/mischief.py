"""What `nodelife play` does to a kept sandbox, and the loopback port on which it is asked for."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from nodelife.core.errors import NodelifeError
from nodelife.core.text import count, excerpt
from nodelife.sandbox import faults
from nodelife.sandbox.api import ApiError
from nodelife.sandbox.cloud import Vm
from nodelife.sandbox.world import World


class Mischief:
    """Each action takes the name of a Node or of a scale set, and returns a sentence about what it did."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._played: set[Vm] = set()

    def do(self, action: str, name: str) -> str:
        world = self._world
        if action == "lie":
            world.arm.fault = faults.denial
            return "Azure now answers 404 for every machine, though they exist. Stall a kubelet to have nodelife ask."
        if action == "undo" and not name:
            return self._undo_everything()
        vms = self._machines(name)
        if action == "undo":
            return f"Put right {count(self._repair(vms), 'machine')}."
        if not (vms := [vm for vm in vms if self._exists(vm)]):
            raise NodelifeError(f"{name} is deleted. `nodelife play undo {name}` brings it back.")
        self._played.update(vms)
        is_scale_set = vms[0].hostname != name
        what = f"the {count(len(vms), 'machine')} of {name}" if is_scale_set else f"the machine of {name}"
        if action == "delete":
            world.destroy(vms)
            world.cloud.delete(vms[0].owner if is_scale_set else None)
            return f"Deleted {what}{', and the scale set' * is_scale_set}."
        world.kubelets.stall(vms)
        if action == "stall":
            return f"Stalled the kubelet on {what}. Azure shows no change."
        for vm in vms:
            vm.power = "deallocated"
        return f"Deallocated {what}."

    def _undo_everything(self) -> str:
        """What the demo itself broke stays as it is."""
        lied, self._world.arm.fault = self._world.arm.fault is not None, None
        repaired = self._repair(list(self._played))
        return f"{'Azure tells the truth again. ' * lied}Put right {count(repaired, 'machine')}."

    def _repair(self, vms: list[Vm]) -> int:
        """A machine that boots starts its kubelet, which registers anew. One that only stalled does not."""
        world, kubelets = self._world, self._world.kubelets
        broken = [vm for vm in vms if not kubelets.is_heartbeating(vm.hostname)]
        for vm in broken:
            boots = not kubelets.is_powered(vm.hostname)
            world.cloud.add(vm).power = "running"
            if boots and not world.present([vm]):
                kubelets.register([vm])
        kubelets.resume(broken)
        return len(broken)

    def _machines(self, name: str) -> list[Vm]:
        known = self._world.kubelets.machines()
        if found := [vm for node, vm in known.items() if name in (node, vm.owner and vm.owner.name)]:
            return found
        sets = ", ".join(sorted({vm.owner.name for vm in known.values() if vm.owner}))
        raise NodelifeError(f"There is no Node or scale set {excerpt(name, 80)!r}. The scale sets are {sets}.")

    def _exists(self, vm: Vm) -> bool:
        return vm.id.lower() in self._world.cloud.vms


class MischiefServer(HTTPServer):
    def __init__(self, world: World) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.mischief = Mischief(world)
        threading.Thread(target=self.serve_forever, args=(0.2,), name="play", daemon=True).start()
        world.callback(self.server_close)
        world.callback(self.shutdown)


class _Handler(BaseHTTPRequestHandler):
    server: MischiefServer
    timeout = 10

    def do_PUT(self) -> None:
        try:
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = {"done": self.server.mischief.do(asked["action"], asked["name"])}
        except (NodelifeError, ApiError) as error:
            answer = {"error": str(error)}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, format: str, *arguments: object) -> None:
        pass
