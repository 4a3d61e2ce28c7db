"""What a stream holds, as a row of a stream table and as a state that is carried from unit to unit."""

from typing import NamedTuple

import numpy as np

SPECIES = ("H2O", "H2", "CH4", "CO2", "CO", "O2", "N2")
H2O, H2, CH4, CO2, CO, O2, N2 = range(7)
# Atoms of H, C, O and N in each species. Molar masses are summed from them, so that mass follows from atoms.
ATOMS = np.array(
    [[2, 0, 1, 0], [2, 0, 0, 0], [4, 1, 0, 0], [0, 1, 2, 0], [0, 1, 1, 0], [0, 0, 2, 0], [0, 0, 0, 2]], float
)
MOLAR_MASS = ATOMS @ [1.008, 12.011, 15.999, 14.007]  # kg/kmol
REFORMING, SHIFT = np.array([[-1, 3, -1, 0, 1, 0, 0], [-1, 1, 0, 1, -1, 0, 0]], float)
OXIDATIONS = np.array([[1, -1, 0, 0, 0, -0.5, 0], [0, 0, 0, 1, -1, -0.5, 0], [2, 0, -1, 1, 0, -2, 0]])

# A row: K, bar, kg/h, mole fractions and, beyond the scored properties, the molar share of vapour.
PROPERTIES = ("T", "P", "mass_flow", *SPECIES)
COLUMNS = (*PROPERTIES, "vapour")
MASS, FRACTIONS = 2, slice(3, 10)
EMPTY = 1e-8  # kg/h, below which a stream has no composition

# A state: kmol/h of each species, K, bar, the share of vapour and, in the simulator, J/mol.
FLOWS, T, P, VAPOUR, ENTHALPY = slice(0, 7), 7, 8, 9, 10


class Samples(NamedTuple):
    """A flowsheet's set-points (sample, set-point), its streams (sample, stream, COLUMNS), and the samples' ids."""

    points: np.ndarray
    streams: np.ndarray
    labels: np.ndarray

    def take(self, picks: np.ndarray | slice) -> "Samples":
        """Return some of the samples."""
        return Samples(*(part[picks] for part in self))


def total(flows: np.ndarray) -> np.ndarray:
    """Sum (..., species). A product is several times quicker than a sum along so short an axis."""
    return flows @ np.ones(len(SPECIES))


def fractions(flows: np.ndarray) -> np.ndarray:
    """Return mole fractions (..., species), which are 0 where nothing flows."""
    return flows / np.maximum(total(flows), 1e-300)[..., None]


def to_rows(states: np.ndarray) -> np.ndarray:
    """Turn states (..., state) into rows (..., COLUMNS)."""
    flows = states[..., FLOWS]
    parts = [states[..., [T, P]], (flows @ MOLAR_MASS)[..., None], fractions(flows), states[..., [VAPOUR]]]
    return np.concatenate(parts, axis=-1)


def to_states(rows: np.ndarray) -> np.ndarray:
    """Turn rows into states without an enthalpy, and without vapour if they have none."""
    moles = rows[..., MASS] / np.maximum(rows[..., FRACTIONS] @ MOLAR_MASS, 1e-300)
    return np.concatenate(
        [moles[..., None] * rows[..., FRACTIONS], rows[..., :MASS], rows[..., len(PROPERTIES) :]], axis=-1
    )


def extent_limits(flows: np.ndarray, reaction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how far (sample,) a reaction can go backwards and forwards before a species runs out."""
    back, forth = ([flows[:, i] / abs(reaction[i]) for i in np.flatnonzero(side * reaction > 0)] for side in (1, -1))
    return -np.minimum.reduce(back), np.minimum.reduce(forth)


def react(flows: np.ndarray, reaction: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """Return the flows after a reaction. Rounding may not leave one below 0."""
    return np.maximum(flows + extent[:, None] * reaction, 0)


def burn(flows: np.ndarray) -> np.ndarray:
    """Return the flows after H2, CO and CH4 have burnt as far as the oxygen lasts."""
    for reaction in OXIDATIONS:
        flows = react(flows, reaction, extent_limits(flows, reaction)[1])
    return flows
