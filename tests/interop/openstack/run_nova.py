# mypy: disable-error-code="import-not-found, import-untyped"
"""All of Nova in one process, which shares the in-memory bus and needs no RabbitMQ."""

# This import patches the standard library for eventlet, so it comes first.
import nova.cmd  # noqa: F401

# isort: split
import sys

from nova import config, context, objects, service
from nova.conf import CONF
from oslo_log import log

config.parse_args(sys.argv)
log.setup(CONF, "nova")
objects.register_all()
for topic in ("conductor", "scheduler", "compute"):
    service.Service.create(binary="nova-" + topic, topic=topic).start()
objects.host_mapping.discover_hosts(context.get_admin_context())
api = service.WSGIService("osapi_compute")
api.start()
api.wait()
