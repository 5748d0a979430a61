"""Molecular dynamics of a molten salt with particle-mesh Ewald, on OpenMM's HIP and Reference platforms."""

import itertools

import numpy as np
import openmm
from numpy.typing import NDArray

IONS_ON_AN_EDGE = 6
SPACING_NM = 0.4
STEPS = 5


def simulate(platform: str) -> dict[str, NDArray[np.float64]]:
    """The state after a few steps."""
    edge = IONS_ON_AN_EDGE * SPACING_NM
    system = openmm.System()
    system.setDefaultPeriodicBoxVectors(*(edge * np.eye(3)))
    force = openmm.NonbondedForce()
    force.setNonbondedMethod(openmm.NonbondedForce.PME)
    sites = np.array(list(itertools.product(range(IONS_ON_AN_EDGE), repeat=3)))
    for site in sites:
        system.addParticle(30.0)
        force.addParticle(0.5 if site.sum() % 2 else -0.5, 0.33, 0.4)
    system.addForce(force)
    integrator = openmm.VerletIntegrator(0.002)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName(platform))
    start = SPACING_NM * sites + np.random.default_rng(7).uniform(0, 0.04, sites.shape)
    context.setPositions(start)
    integrator.step(STEPS)
    state = context.getState(getEnergy=True, getForces=True, getVelocities=True)
    quantities = {
        "energy": state.getPotentialEnergy(),
        "forces": state.getForces(asNumpy=True),
        "velocities": state.getVelocities(asNumpy=True),
    }
    return {name: np.array(value / value.unit) for name, value in quantities.items()}


expected = simulate("Reference")
for name, found in simulate("HIP").items():
    # The platforms may choose different grids for the mesh, each within Ewald's tolerance of 5e-4.
    np.testing.assert_allclose(found, expected[name], atol=5e-3 * np.abs(expected[name]).max(), err_msg=name)
print("passed")
