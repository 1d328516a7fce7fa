"""The agent-based market: users choose among models, and models learn from those who chose them."""

from spiralign.market.calibration import Calibration, calibrate
from spiralign.market.grid import Sweep, sweep
from spiralign.market.population import Component
from spiralign.market.scenario import Scenario
from spiralign.market.simulation import Simulation, simulate
from spiralign.market.sobol import Sensitivity, sensitivity
from spiralign.market.theory import Threshold, threshold

__all__ = [
    "Calibration",
    "Component",
    "Scenario",
    "Sensitivity",
    "Simulation",
    "Sweep",
    "Threshold",
    "calibrate",
    "sensitivity",
    "simulate",
    "sweep",
    "threshold",
]
