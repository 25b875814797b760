import logging
import sys
import time
from pathlib import Path

from airm_connect.errors import ConnectError
from airm_connect.sandbox.control_plane import Sandbox
from airm_connect.sandbox.pki import Authority
from airm_connect.sandbox.simulator import agent, certificates, egress, gpu, kubelet
from airm_connect.sandbox.simulator.world import World

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
sandbox = Sandbox(Path(sys.argv[1]))
world = World(sandbox.api(), Authority(sandbox.folder))
egress.serve(world, sandbox.egress_socket)
kubelet.register_nodes(world, count=2)
while True:
    world.wait_for_change()
    for controller in (certificates.reconcile, kubelet.reconcile, gpu.reconcile, agent.reconcile):
        try:
            controller(world)
        except ConnectError as error:  # Conflicts and races: the next pass sees the newer state.
            logging.info("%s: %s", controller.__module__, error)
    time.sleep(0.05)
