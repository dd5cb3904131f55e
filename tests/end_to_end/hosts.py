"""Hosts made of namespaces, on one private bridge.

Each has its own name, network stack, process ids, monotonic clock, /tmp and /dev/shm, and all share the
job's folder. One more host, the head, holds the bridge and runs mpirun but no rank.

A host lives as long as a pipe from this process, and the kernel ends its processes with it. So nothing
outlives even a pytest that is killed.
"""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from harness import BUILD, ROOT, wait_until

HEAD = "head"
SHIFT_SECONDS = 5
# The head keeps this process's ids, because a process cannot enter a PID namespace beside its own.
OF_EVERY_HOST = ["--net", "--mount", "--uts"]
OF_A_NODE = ["--time", "--pid", "--mount-proc", "--kill-child"]

MPI_OVER_TCP = {
    "OMPI_MCA_plm": "rsh",
    "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
    "OMPI_MCA_btl": "self,vader,tcp",
    "OMPI_MCA_btl_tcp_if_include": "eth0",
    "OMPI_MCA_oob_tcp_if_include": "eth0",
    # Open MPI 4.1's daemons can crash while they map the topology into shared memory.
    "OMPI_MCA_rtc": "^hwloc",
}


@cache
def are_possible():
    trial = "ip link add type bridge && ip link add type veth && ip tuntap add mode tap"
    command = ["unshare", *OF_EVERY_HOST, *OF_A_NODE, "sh", "-c", trial]
    return shutil.which("unshare") and subprocess.run(command, capture_output=True).returncode == 0


def replace_tmp(job, folder):
    """Returns shell commands that put `folder` over /tmp, but keep the job's and the build's files."""
    needed = (job.folder.parent, ROOT, BUILD, sys.prefix, os.environ.get("TG_TORCH_PYTHON", "/") + "/../..")
    lines = []
    for path in sorted({Path(os.path.abspath(path)) for path in needed}):
        if Path("/tmp") in path.parents:
            inside = f"{folder}/{shlex.quote(str(path.relative_to('/tmp')))}"
            lines.append(f"mkdir -p {inside}; mount --bind {shlex.quote(str(path))} {inside}")
    return "\n".join([*lines, f"mount --rbind {folder} /tmp"])


class Hosts:
    """The nodes are node0, node1 and so on. Node N's clock is N * SHIFT_SECONDS ahead of node0's."""

    def __init__(self, job, disks):
        self.job, self.disks = job, disks
        self.nodes, self.holders, self.links = [], {}, []

    def boot(self, count, delays=None):
        """`delays` gives each node with a slow link the milliseconds to it and from it."""
        self.nodes = [f"node{number}" for number in range(count)]
        addresses = {name: f"10.0.0.{number}" for number, name in enumerate([HEAD, *self.nodes], 1)}
        table = "".join(f"{address} {name}\n" for name, address in addresses.items())
        (self.disks / "hosts").write_text(f"127.0.0.1 localhost\n{table}")

        self._hold(HEAD, [])
        self._shell(HEAD, "ip link add eth0 type bridge")
        for number, node in enumerate(self.nodes):
            self._hold(node, [*OF_A_NODE, f"--monotonic={number * SHIFT_SECONDS}"])
            self._plug(node, (delays or {}).get(node))
        for name, address in addresses.items():
            self._shell(name, f"ip addr add {address}/24 dev eth0; ip link set eth0 up; ip link set lo up")

        for name in ("TRACEGATHER_SPOOL_DIR", "TMPDIR"):
            self.job.environment.pop(name, None)
        self.job.environment |= MPI_OVER_TCP | {"OMPI_MCA_plm_rsh_agent": str(self._write_remote_shell())}

    def on(self, host, command):
        """Returns a command line that runs `command` on that host, in the job's folder."""
        pid = self.holders[host].pid
        own = [] if host == HEAD else [f"--{k}=/proc/{pid}/ns/{k}_for_children" for k in ("time", "pid")]
        return ["nsenter", f"--target={pid}", *OF_EVERY_HOST, *own, "env", "-C", self.job.folder, *command]

    def mpirun(self, command, ranks_per_node=1):
        slots = ",".join(f"{node}:{ranks_per_node}" for node in self.nodes)
        return self.on(HEAD, ["mpirun", "--host", slots, "-n", len(self.nodes) * ranks_per_node, *command])

    def spools(self, node):
        return sorted((self.disks / node).glob("tracegather-*"))

    def crash(self, node):
        """Kills all of the job's processes on the node at one instant. Its /tmp stays."""
        namespace = os.readlink(f"/proc/{self.holders[node].pid}/ns/uts")

        def residents():
            found = []
            for process in self.job.processes():
                with suppress(OSError):
                    if os.readlink(f"/proc/{process}/ns/uts") == namespace:
                        found.append(process)
            return found

        processes = residents()
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in processes:
                with suppress(ProcessLookupError):
                    os.kill(process, number)
        wait_until(lambda: not residents(), f"the end of {node}'s processes")

    def wipe(self, node):
        for spool in self.spools(node):
            shutil.rmtree(spool)

    def shut_down(self):
        for process in (*self.links, *self.holders.values()):
            process.stdin.close()
        for process in (*self.links, *self.holders.values()):
            process.wait(30)

    def _hold(self, host, flags):
        disk = self.disks / host
        disk.mkdir()
        # The shell stays, to reap the host's orphans.
        text = f"""
            hostname {host}
            mount --bind {shlex.quote(str(self.disks / "hosts"))} /etc/hosts
            mount -t tmpfs none /dev/shm
            {replace_tmp(self.job, shlex.quote(str(disk)))}
            echo ready; cat; exit
        """
        self.holders[host] = start_and_await(["unshare", *OF_EVERY_HOST, *flags, "sh", "-ec", text])

    def _plug(self, node, delays):
        if delays:
            link = [sys.executable, Path(__file__).with_name("slow_link.py"), node, "far", *delays]
            self.links.append(start_and_await(self.on(HEAD, link)))
        else:
            self._shell(HEAD, f"ip link add name {node} type veth peer name far")
        self._shell(HEAD, f"ip link set {node} master eth0 up")
        self._shell(HEAD, f"ip link set far netns {self.holders[node].pid} name eth0")

    def _shell(self, host, text):
        subprocess.run(map(str, self.on(host, ["sh", "-ec", text])), check=True)

    def _write_remote_shell(self):
        path = self.job.folder.parent / "remote-shell"
        cases = "".join(
            f'{node}) shift; exec {shlex.join(map(str, self.on(node, ["sh", "-c"])))} "$*";;\n'
            for node in self.nodes
        )
        path.write_text(f"#!/bin/sh\ncase $1 in\n{cases}esac\nexit 255\n")
        path.chmod(0o755)
        return path


def start_and_await(command):
    process = subprocess.Popen(map(str, command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with process.stdout:
        assert process.stdout.readline() == "ready\n", command
    return process
