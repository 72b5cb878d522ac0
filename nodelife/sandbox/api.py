"""The sandbox's own client for its API server, which shares no code with the controller's."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import urllib3

from nodelife.sandbox.store import Json


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status} {message}")
        self.status = status


class Api:
    def __init__(self, url: str, token: str, authority: Path) -> None:
        self._url, self._token = url, token
        self._pool = urllib3.PoolManager(maxsize=16, ca_certs=str(authority), timeout=60, retries=False)

    def get(self, path: str) -> Any:
        """None for a 404."""
        try:
            return self.send("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def post(self, path: str, body: Json) -> Any:
        return self.send("POST", path, body)

    def patch(self, path: str, body: Json) -> Any:
        return self.send("PATCH", path, body)

    def delete(self, path: str) -> Any:
        return self.send("DELETE", path)

    def patch_node_status(self, name: str, body: Json) -> Any:
        """Merges conditions by their type, as a kubelet does, so that those of other writers stay."""
        return self.send("PATCH", f"/api/v1/nodes/{name}/status", body, "strategic-merge")

    def send(self, method: str, path: str, body: Json | None = None, patch_type: str = "merge") -> Any:
        media_type = f"application/{patch_type}-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": media_type}
        response = self._pool.request(
            method, self._url + path, body=json.dumps(body) if body else None, headers=headers
        )
        if response.status >= 400:
            raise ApiError(response.status, f"for {method} {path}: {response.data[:600].decode(errors='replace')}")
        return response.json() if "json" in response.headers.get("Content-Type", "") else response.data

    def watch(self, path: str) -> Iterator[Json]:
        """`path` must have a query."""
        headers = {"Authorization": f"Bearer {self._token}"}
        with self._pool.request(
            "GET", f"{self._url}{path}&watch=1", headers=headers, preload_content=False
        ) as response:
            if response.status >= 400:
                raise ApiError(response.status, f"for a watch of {path}")
            yield from map(json.loads, response)

    def node(self, name: str) -> Any:
        return self.get(f"/api/v1/nodes/{name}")

    def taints(self, name: str) -> set[str]:
        node = self.node(name)
        return {taint["key"] for taint in node["spec"].get("taints", ())} if node else set()

    def events(self, name: str) -> list[Json]:
        found: list[Json] = self.get(f"/api/v1/events?fieldSelector=involvedObject.name={name},source=nodelife")[
            "items"
        ]
        return found
