"""Machines for hwloc to pretend, and stand-ins for a batch system's programs."""
import os

from .settings import BUILD

PCI_TYPES = {"nvidia": "0302 [10de:20b0]", "amd": "0380 [1002:7408]", "intel": "0380 [8086:0bd5]"}


def with_programs(mt, **scripts):
    """Variables that put these stand-ins, and mtsched, on the PATH."""
    for name, script in scripts.items():
        mt.write(f"bin/{name}", f"#!/bin/sh\n{script}\n", 0o755)
    return {"PATH": f"{mt.dir}/bin:{BUILD}:{os.environ['PATH']}"}


def topology_file(mt, sockets, vendor="nvidia"):
    """Each socket is a NUMA node with one GPU, and lists the processors of its cores."""
    def element(kind, index, members, nodes, inside="", more=""):
        cpus, near = (f"0x{sum(1 << bit for bit in bits):08x}" for bits in (members, nodes))
        return (f'<object type="{kind}" os_index="{index}" cpuset="{cpus}" '
                f'complete_cpuset="{cpus}" nodeset="{near}" complete_nodeset="{near}"{more}>\n'
                f'{inside}</object>\n')

    packages = ""
    for node, cores in enumerate(sockets):
        inside = element("NUMANode", node, sum(cores, []), [node], more=' local_memory="4096000"')
        for core in cores:
            inside += element("Core", core[0], core, [node],
                              "".join(element("PU", unit, [unit], [node]) for unit in core))
        inside += (f'<object type="PCIDev" pci_busid="0000:0{node + 1}:00.0" '
                   f'pci_type="{PCI_TYPES[vendor]} [0000:0000] a1"/>\n')
        packages += element("Package", node, sum(cores, []), [node], inside)
    machine = element("Machine", 0, sum(sum(sockets, []), []), range(len(sockets)), packages)
    return mt.write("topology.xml", '<?xml version="1.0" encoding="UTF-8"?>\n'
                    f'<topology version="2.0">\n{machine}</topology>\n')


def gpu_machine(mt, vendor="nvidia"):
    """Variables for a machine with four cores, and four GPUs of this vendor."""
    return {"HWLOC_XMLFILE": topology_file(mt, [[[core]] for core in range(4)], vendor)}
