"""Calibrate the water-gas-shift equations on plants that differ from them, and judge the result in the rare region.

Each plant gives 130 noisy runs at observed conditions. The error is the median replay RMSE in T against that plant.
Calibration was developed on the first group of plants. The second was written afterwards.
"""

import argparse
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import torch

from faultsmith import config
from faultsmith.calibration.source import Source
from faultsmith.commands.reactor.tables import run_frames
from faultsmith.diffusion.scores import Replayed
from faultsmith.plants.built_in import reactor
from faultsmith.plants.program import record
from faultsmith.plants.wgs import WaterGasShift
from faultsmith.records.simulation import simulate_region, simulate_runs, stream
from faultsmith.records.writing import write_table

# From CO, H2O, CO2, H2, T, Tc, q, f and f_Ea to factors on constants, and further heating in K/min.
DEVELOPMENT = {
    "exact": lambda v: ({}, 0),
    "order": lambda v: ({"k0": 0.5 * (v["CO"].clamp(min=0) + 0.05) ** -0.3, "UA": 1.15 * (v["Tc"] / 425) ** 0.8}, 3),
    "radiant": lambda v: ({"k0": 0.4, "dH": 1.08, "UA": 0.9}, -1.5e-10 * (v["T"] ** 4 - 300**4)),
    "film": lambda v: (
        {"k0": 3 * (v["q"] / 100) ** 0.6 / (1 + 0.5 * v["H2O"]), "Ea": 0.985, "UA": 1 / (0.7 + 50 / v["q"])},
        0,
    ),
    "meter": lambda v: ({"V": 1.12, "T_feed": 0.98, "K_offset": 1.1, "k0": 1.6 / (1 + v["H2"])}, 0),
}
UNSEEN = {
    "adsorption": lambda v: (
        {"k0": 6 / (1 + 0.9 * v["CO"] * torch.exp(900 / v["T"] - 900 / 550) + 0.3 * v["H2"]) ** 2, "UA": 1.1},
        -0.04 * (v["T"] - 350),
    ),
    "convection": lambda v: (
        {"UA": 0.8 * (((v["T"] - v["Tc"]).abs() + 10) / 150) ** 0.25, "k0": 0.7 * (v["T"] / 600) ** 2},
        0,
    ),
    "dense": lambda v: ({"rho_Cp": 1 + 6e-4 * (v["T"] - 500), "Ea": 1.02, "k0": 2.5 * (v["q"] / 110) ** -0.5}, -8),
    "scaling": lambda v: ({"UA": v["f"] ** 0.3, "k0": 2.2 * torch.exp(-0.5 * v["H2"]), "T_feed": 1.015}, 0),
    "pores": lambda v: (
        {"k0": 2 / (1 + torch.exp(8.5 - 5000 / v["T"])), "dH": 0.95, "UA": 0.9 + 0.002 * (v["q"] - 110)},
        0.15 * (v["q"] - 110),
    ),
}


def build_plant(spec, mismatch):
    def equations(v):
        factors, heating = mismatch(vars(v))
        rates = reactor(SimpleNamespace(**{name: value * factors.get(name, 1) for name, value in vars(v).items()}))
        return rates | {"T": rates["T"] + heating}

    names = [name for key in ("states", "inputs", "conditions", "constants") for name in spec[key]]
    return WaterGasShift(spec | {"programs": {"equations": record(equations, names)}})


def main():
    plants = DEVELOPMENT | UNSEEN
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plants", nargs="*", default=list(UNSEEN), help=", ".join(plants))
    print(f"{'plant':<12}{'chosen':>8}{'given':>9}{'fitted':>9}{'hybrid':>9}{'gain':>8}{'spread':>9}{'seconds':>9}")
    for name in parser.parse_args().plants:
        settings = config.load("simulate", ["noise=true"])
        truth = build_plant(settings.process, plants[name])
        with tempfile.TemporaryDirectory() as folder:
            runs = simulate_region(truth, "observed", 130, stream(0, name))
            write_table(path := Path(folder, "plant.csv"), run_frames(truth, [runs], settings))
            start = time.process_time()
            result = Source.of(config.load("train", ["data=table", f"data.path={path}"]), Path(folder)).calibration
            seconds = time.process_time() - start
        conditions = torch.tensor([[0.55, 1.55]], dtype=torch.float64).expand(1024, -1)
        errors = {
            kind: float(Replayed.by(truth, simulate_runs(model, conditions, stream(1, name))).rmse[:, 4].median())
            for kind, model in result.models.items()
        }
        figures = "".join(f"{error:>7.2f} K" for error in errors.values())
        gain, spread = errors["given"] / errors[result.chosen], result.metrics["spread_extrapolation"]
        print(f"{name:<12}{result.chosen:>8}{figures}{gain:>7.1f}x{spread:>7.2f} K{seconds:>9.0f}", flush=True)


if __name__ == "__main__":
    main()
