"""OpenMM: a box of water with particle-mesh Ewald, integrated for 50 steps."""

import numpy as np
import openmm
from openmm import app

field, model = app.ForceField("tip3p.xml"), app.Modeller(app.Topology(), [])
model.addSolvent(field, boxSize=openmm.Vec3(2.5, 2.5, 2.5))
system = field.createSystem(model.topology, nonbondedMethod=app.PME, constraints=app.HBonds)
integrator = openmm.VerletIntegrator(0.001)
context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("OpenCL"))
context.setPositions(model.positions)
forces = context.getState(getForces=True).getForces(asNumpy=True)
integrator.step(50)
state = context.getState(getEnergy=True, getPositions=True, getVelocities=True)
np.savez(
    "results",
    forces=forces,
    positions=state.getPositions(asNumpy=True),
    velocities=state.getVelocities(asNumpy=True),
    energy=state.getPotentialEnergy() / openmm.unit.kilojoule_per_mole,
)
