"""A small detector, written against the protocol as a user would write one."""

import json
from collections import Counter

from idsctl import Finding


class BusyHosts:
    """Counts each source's flows, and at the end names those with many."""

    name = "busy hosts"

    def __init__(self, least):
        self.least, self.flows = least, Counter()

    def update(self, flows):
        self.flows.update(flows["src_ip"].to_pylist())
        return []

    def flush(self, is_final):
        for host, flows in sorted(self.flows.items()) if is_final else ():
            if flows >= self.least:
                yield Finding("busy host", f"{host} began {flows} flows", host, flows=flows)
                del self.flows[host]

    def state(self):
        return json.dumps(self.flows).encode()

    def merge(self, state):
        self.flows.update(json.loads(state))
