"""Test hosts: network namespaces on a bridge of their own, with no route to anywhere else."""

import secrets
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import pytest


class Host(NamedTuple):
    namespace: str
    address: str

    @property
    def prefix(self):
        """Put this before a command to run it on the host."""
        return ["ip", "netns", "exec", self.namespace]

    def nft(self, script):
        subprocess.run([*self.prefix, "nft", "-f", "-"], input=script, text=True, check=True)

    def block(self, others):
        """Silently drop every packet from these hosts."""
        addresses = ", ".join(other.address for other in others)
        chain = f"type filter hook input priority 0; ip saddr {{ {addresses} }} drop;"
        self.nft(f"table ip cut {{ chain input {{ {chain} }}; }}")

    def unblock(self):
        self.nft("delete table ip cut")

    def is_retransmitting(self):
        """Whether an established TCP connection is backing off, for want of an answer."""
        return b"backoff:" in subprocess.check_output(
            [*self.prefix, "ss", "--tcp", "--info", "state", "established"]
        )


def _ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


@contextmanager
def hosts(count):
    """`count` hosts that reach each other. Skips the test where they cannot be made."""
    if not (shutil.which("ip") and shutil.which("nft")):
        pytest.skip("iproute2 and nftables are not installed")
    switch = f"grassroots-{secrets.token_hex(4)}"
    with ExitStack() as stack:
        try:
            _ip("netns", "add", switch)
        except subprocess.CalledProcessError:
            pytest.skip("making network namespaces needs root")
        stack.callback(_ip, "netns", "delete", switch)
        _ip("-n", switch, "link", "add", "bridge0", "up", "type", "bridge")
        made = [Host(f"{switch}-{index}", f"10.47.0.{index + 1}") for index in range(count)]
        for index, (namespace, address) in enumerate(made):
            _ip("netns", "add", namespace)
            stack.callback(_ip, "netns", "delete", namespace)
            peer = ["peer", "name", "eth0", "netns", namespace]
            _ip("-n", switch, "link", "add", f"port{index}", "type", "veth", *peer)
            _ip("-n", switch, "link", "set", f"port{index}", "master", "bridge0", "up")
            _ip("-n", namespace, "address", "add", f"{address}/24", "dev", "eth0")
            _ip("-n", namespace, "link", "set", "eth0", "up")
            _ip("-n", namespace, "link", "set", "lo", "up")
        yield made
