# mypy: disable-error-code="import-not-found, import-untyped"
"""A Neutron driver that binds every port and reports it ACTIVE, with no agent."""

from typing import Any

from neutron_lib.plugins.ml2 import api


class Driver(api.MechanismDriver):
    def initialize(self) -> None:
        pass

    def bind_port(self, context: Any) -> None:
        segment = context.segments_to_bind[0][api.ID]
        context.set_binding(segment, "ovs", {"port_filter": True}, status="ACTIVE")
