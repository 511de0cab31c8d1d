"""Separate hosts on one machine. Each has namespaces of its own for its network, its mounts and its name.

    driver ---+
    scheduler +--- a bridge, in a namespace of its own        10.77.0.0/24, and no route to anywhere else
    workers --+

The namespaces have no names, so they cannot clash and there is nothing to delete: each lasts as long as the processes
in it, and the kernel kills those if the test's process dies.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import owned

_TOOLS = "ip", "unshare", "nsenter", "setpriv", "mount", "hostname"
_DIES_WITH_US = "setpriv", "--pdeathsig", "KILL"


class _Namespaces:
    def __init__(self, stack):
        self._stack = stack
        command = [*_DIES_WITH_US, "unshare", "--net", "--mount", "--uts", "sh", "-c", "echo made; exec cat"]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        holder = stack.enter_context(owned(subprocess.Popen(command, text=True, **pipes)))
        if not holder.stdout.readline():  # until it says so, it is still in our own namespaces
            raise PermissionError(holder.stderr.read())
        self.pid = holder.pid
        self.prefix = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", *_DIES_WITH_US]

    def do(self, *command):
        subprocess.run([*self.prefix, *map(str, command)], check=True, capture_output=True, text=True)


class Host(_Namespaces):
    def __init__(self, stack, switch, name, address, folder):
        super().__init__(stack)
        self._switch, self.name, self.address, self._folder = switch, name, address, folder
        self.prefix += ["env", f"--chdir={folder}"]
        switch.do("ip", "link", "add", name, "up", "type", "veth", "peer", "name", "eth0", "netns", self.pid)
        self.do("hostname", name)
        self.do("ip", "address", "add", f"{address}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            self.do("ip", "link", "set", link, "up")
        self.plug_in()

    def mount_own_disk(self):
        """Mount an empty file system over the test's folder."""
        self.do("mount", "-t", "tmpfs", "none", self._folder)

    def path(self, name):
        """Return the path of a file in the test's folder, as this host sees that folder."""
        return Path(f"/proc/{self.pid}/root{self._folder}", name)

    def start(self, *command, **options):
        return self._stack.enter_context(owned(subprocess.Popen([*self.prefix, *command], **options)))

    def cut_off(self):
        """Drop all packets to and from this host, silently."""
        self._switch.do("ip", "link", "set", self.name, "nomaster")

    def plug_in(self):
        self._switch.do("ip", "link", "set", self.name, "master", "bridge0")


class Network:
    """A network of hosts. The test is skipped if it cannot be made. `stack` ends every process in it."""

    def __init__(self, stack, folder):
        if os.geteuid():
            pytest.skip("making network namespaces needs root")
        if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
            pytest.skip(f"making network namespaces needs {', '.join(missing)}")
        self._stack, self._folder, self._hosts = stack, folder, 0
        try:
            self._switch = _Namespaces(stack)
            self._switch.do("ip", "link", "add", "bridge0", "up", "type", "bridge")
            self.host("probe").mount_own_disk()
        except (PermissionError, subprocess.CalledProcessError) as error:
            pytest.skip(f"network namespaces cannot be made here: {getattr(error, 'stderr', error)}")

    def host(self, name):
        self._hosts += 1
        return Host(self._stack, self._switch, name, f"10.77.0.{self._hosts}", self._folder)
