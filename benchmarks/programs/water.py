"""`water.py STEPS`: molecular dynamics of a 4 nm box of water, in OpenMM."""

import sys
import time

import openmm
from openmm import app

steps = int(sys.argv[1])
forces, box = app.ForceField("tip3p.xml"), app.Modeller(app.Topology(), [])
box.addSolvent(forces, boxSize=openmm.Vec3(4, 4, 4))
system = forces.createSystem(box.topology, nonbondedMethod=app.PME, constraints=app.HBonds)
verlet = openmm.VerletIntegrator(0.001)
context = openmm.Context(system, verlet, openmm.Platform.getPlatformByName("OpenCL"))
context.setPositions(box.positions)


def energy_after(count):
    verlet.step(count)
    return context.getState(getEnergy=True).getPotentialEnergy()._value


energy_after(10)  # These compile the kernels.
began, worked = time.perf_counter(), time.process_time()
energy = energy_after(steps)
print(f"step: {(time.perf_counter() - began) / max(steps, 1)}")
print(f"processor: {(time.process_time() - worked) / max(steps, 1)}\nenergy: {energy}")
