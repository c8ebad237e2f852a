# mypy: disable-error-code="import-not-found, import-untyped"
"""Fills a fresh OpenStack with what a test needs before it can boot a server."""

import json
import os
import sys
from pathlib import Path
from typing import Any

import requests

KEYSTONE, REGION, PASSWORD = (os.environ[k] for k in ("AUTH_URL", "REGION", "PASSWORD"))
NOVA = os.environ["NOVA_URL"] + "/v2.1"
NEUTRON = os.environ["NEUTRON_URL"] + "/v2.0"
GLANCE = os.environ["GLANCE_URL"]


class User:
    """A user logged in to the project of the same name."""

    def __init__(self, name: str) -> None:
        self.http = requests.Session()
        named = {"name": name, "domain": {"id": "default"}}
        password = {"user": {**named, "password": PASSWORD}}
        identity = {"methods": ["password"], "password": password}
        auth = {"identity": identity, "scope": {"project": named}}
        reply = self.call("POST", KEYSTONE + "/auth/tokens", json={"auth": auth})
        self.http.headers["X-Auth-Token"] = reply.headers["X-Subject-Token"]

    def call(self, method: str, url: str, **options: Any) -> Any:
        reply = self.http.request(method, url, timeout=120, **options)
        if not reply.ok:
            sys.exit(f"{method} {url}: {reply.status_code} {reply.text}")
        return reply

    def create(self, base: str, kind: str, /, **body: Any) -> str:
        return self.call("POST", f"{base}/{kind}s", json={kind: body}).json()[kind][
            "id"
        ]

    def subnet(self, network: str, cidr: str) -> str:
        options = {"cidr": cidr, "ip_version": 6 if ":" in cidr else 4}
        return self.create(NEUTRON, "subnet", network_id=network, **options)


def identity() -> None:
    admin = User("admin")
    for kind, url in (
        ("compute", NOVA),
        ("network", os.environ["NEUTRON_URL"]),
        ("image", GLANCE),
        ("placement", os.environ["PLACEMENT_URL"]),
    ):
        service = admin.create(KEYSTONE, "service", name=kind, type=kind)
        endpoint = {"service_id": service, "url": url, "region_id": REGION}
        for interface in ("public", "internal"):
            admin.create(KEYSTONE, "endpoint", interface=interface, **endpoint)
    member = admin.call("GET", KEYSTONE + "/roles?name=member").json()["roles"][0]["id"]
    for name in ("demo", "other"):
        named = {"name": name, "domain_id": "default"}
        project = admin.create(KEYSTONE, "project", **named)
        user = admin.create(KEYSTONE, "user", password=PASSWORD, **named)
        admin.call("PUT", f"{KEYSTONE}/projects/{project}/users/{user}/roles/{member}")


def blank_image(admin: User) -> str:
    formats = {"disk_format": "raw", "container_format": "bare"}
    body = {"name": "blank", "visibility": "public", **formats}
    image = admin.call("POST", GLANCE + "/v2/images", json=body).json()["id"]
    binary = {"Content-Type": "application/octet-stream"}
    admin.call("PUT", f"{GLANCE}/v2/images/{image}/file", data=b"0", headers=binary)
    return image


def resources() -> None:
    admin, demo = User("admin"), User("demo")
    public = admin.create(
        NEUTRON, "network", name="public", **{"router:external": True}
    )
    admin.subnet(public, "203.0.113.0/24")
    private = demo.create(NEUTRON, "network", name="private")
    routed = {"subnet_id": demo.subnet(private, "10.1.0.0/24")}
    demo.subnet(private, "2001:db8:1::/64")
    # Its name and its addresses sort before those of the boot network.
    backend = demo.create(NEUTRON, "network", name="backend")
    demo.subnet(backend, "10.0.0.0/24")
    router = demo.create(
        NEUTRON, "router", external_gateway_info={"network_id": public}
    )
    demo.call("PUT", f"{NEUTRON}/routers/{router}/add_router_interface", json=routed)
    seed = {
        "keystone": KEYSTONE,
        "nova": NOVA,
        "neutron": NEUTRON,
        "region": REGION,
        "password": PASSWORD,
        "flavor": admin.create(
            NOVA, "flavor", name="m1.small", vcpus=1, ram=512, disk=1
        ),
        "image": blank_image(admin),
        "public": public,
        "private": private,
        "backend": backend,
    }
    Path("seed.json").write_text(json.dumps(seed, indent=2), encoding="utf-8")


{"identity": identity, "resources": resources}[sys.argv[1]]()
