"""What the absorber study's report says."""

from collections.abc import Mapping

import pandas as pd
import torch

from faultsmith.absorber import figures
from faultsmith.absorber.column import Absorber
from faultsmith.absorber.networks.intervals import LEVEL
from faultsmith.absorber.runs import StepRuns
from faultsmith.reporting.figures import png
from faultsmith.reporting.report import Picture, Section, Table, cell, number, write_report
from faultsmith.settings.studies import AbsorberStudy
from faultsmith.training.stages import Stages

FINAL = "hybrid"  # the model that is also trained on all runs
TITLES = {
    "hybrid": "Hybrid",
    "node": "SS-C-PD",
    "ss_pd": "SS-PD",
    "node_ed_uncoupled": "NODE-ED-Uncoupled",
    "node_ed": "NODE-ED",
    "node_context_uncoupled": "NODE-Context-Uncoupled",
    "node_context": "NODE-Context",
    "absorber_rnn": "RNN",
    "absorber_gru": "GRU",
    "absorber_lstm": "LSTM",
    "zone_equations": "Zone equations alone",
    "least_squares": "Least squares",
}
UNITS = {"kg": "mol/(m3 s Pa)", "kl": "1/s", "KG": "mol/(m3 s Pa)"}
PUBLISHED = (
    "Published figures are those of the report at github.com/fellybelly/CDE4301_Lumetrix, on its own 30 measured runs. "
    "They compare with ours only if data.path is that table. Its networks were tuned on those same runs."
)
PAIRED = (
    "The plain test takes the repeats as independent, but they all reuse the same runs, so it overstates the evidence. "
    "The corrected p-value (Nadeau and Bengio) allows for that. Cohen's d is the mean difference over its sd."
)


def write_absorber_report(
    stages: Stages[AbsorberStudy], runs: StepRuns, predictions: Mapping[str, pd.DataFrame]
) -> None:
    """Write report.html in the study's folder."""
    ranked = sorted(predictions, key=lambda name: stages.metrics[f"folds/{name}"]["mse"])
    ensemble, path = stages.settings.ensemble, stages.settings.data.path
    best, physics = stages.metrics[f"folds/{ranked[0]}"], ranked.index("zone_equations")
    beaten = [_title(name) for name in ranked[physics + 1 :] if name in stages.settings.models]
    summary = [
        f"On {len(runs.labels)} {'measured' if path else 'simulated'} runs, in {ensemble.repeats} repeats of "
        f"{ensemble.folds}-fold cross-validation, the lowest error is that of {_title(ranked[0])}: "
        f"R2 {best['r2']:.3f}, standardised MSE {best['mse']:.3f}."
        + f" The zone equations alone, with two fitted numbers, have a lower MSE than {', '.join(beaten)}."
        * bool(beaten),
        PUBLISHED,
        f"The folder {FINAL}/ holds a bag trained on all runs, for faultsmith predict.",
    ]
    shown = {_title(name): predictions[name] for name in (FINAL, "node", "node_ed_uncoupled", "least_squares")}
    parity = Picture(
        "Readings against the mean prediction from the folds that left them out.", png(figures.parity(shown))
    )
    sections = [
        Section("Summary", list(summary)),
        Section("Cross-validation", [_folds(stages, ranked), parity]),
        Section("Paired tests", [PAIRED, _pairs(stages)]),
        _bagging(stages, runs),
        _coefficients(stages, runs),
    ]
    write_report(stages.folder / "report.html", "faultsmith study: absorber", sections)


def _title(name: str) -> str:
    return TITLES.get(name, name)


def _folds(stages: Stages[AbsorberStudy], ranked: list[str]) -> Table:
    rows = []
    for name in ranked:
        found, published = stages.metrics[f"folds/{name}"], stages.settings.published["folds"].get(name, [None] * 2)
        ours = [f"{found[key]:.3f}\n\N{PLUS-MINUS SIGN} {found[f'{key}_sd']:.3f}" for key in ("r2", "mse")]
        rows.append(
            [_title(name), *ours, *(f"{found[f'r2_{each}']:.3f}" for each in Absorber.species), *map(number, published)]
        )
    header = ["Model", "R2", "MSE", *(f"R2 of {each}" for each in Absorber.species), "Published R2", "Published MSE"]
    return Table("Mean and sd over the repeats. MSE is in units of each species' variance in training.", header, rows)


def _pairs(stages: Stages[AbsorberStudy]) -> Table:
    published = {tuple(pair[:2]): pair[2:] for pair in stages.settings.published["pairs"]}
    rows = []
    for key, tests in stages.metrics.items():
        if key.startswith("paired/"):
            pair = tuple(key.split("/")[1:])
            rows.append(row := [*map(_title, pair)])
            for place, metric in ((0, "r2"), (2, "mse")):
                p, d = (
                    (f"\npublished {each:.2g}" for each in published[pair][place : place + 2])
                    if pair in published
                    else ("", "")
                )
                difference, size, plain, corrected = (
                    tests[f"{metric}/{name}"] for name in ("difference", "d", "p", "p_corrected")
                )
                row += [f"{difference:+.3f}", f"{abs(size):.2f}{d}", f"{plain:.2g}{p}", f"{corrected:.2g}"]
    columns = [f"{metric} {name}" for metric in ("R2", "MSE") for name in ("difference", "|d|", "p", "corrected p")]
    return Table("The first model less the second.", ["First", "Second", *columns], rows, labels=2)


def _bagging(stages: Stages[AbsorberStudy], runs: StepRuns) -> Section:
    names, rows = stages.settings.bagged, []
    for name in names:
        found, published = (
            stages.metrics[f"bagging/{name}"],
            stages.settings.published["bagging"].get(name, [None] * 2),
        )
        ours = [found[key] for key in ("r2", "mse", "coverage", "member/r2", "member/mse")]
        rows.append([_title(name), *map(number, ours + published)])
    header = ["Model", "Bag's R2", "Bag's MSE", f"Within the {LEVEL:.0%} interval", "Members' R2", "Members' MSE"]
    bags = {_title(name): stages.table(f"bagging/{name}", "predictions") for name in names[:3]}
    starts = pd.DataFrame(runs.inputs[:, :2].numpy(), index=runs.labels.astype(str), columns=Absorber.species)
    return Section(
        "Bagging",
        [
            "The test runs are one fold, so these figures are noisy and do not compare with the cross-validation's. "
            "The published ones are means over single members; the bag averages their predictions.",
            Table("On the last fold of the first repeat.", [*header, "Published R2", "Published MSE"], rows),
            Picture(
                f"Test runs, with each bag's {LEVEL:.0%} prediction interval.", png(figures.trajectories(bags, starts))
            ),
        ],
    )


def _coefficients(stages: Stages[AbsorberStudy], runs: StepRuns) -> Section:
    column, final = Absorber(stages.settings.process), stages.metrics[FINAL]
    rows = [["Given", *(number(final[f"constant/{name}/given"]) for name in UNITS)]]
    for stage, found in stages.metrics.items():
        if "constant/kg/fitted" in found:
            label = f"{_title(stage.rpartition('/')[2])}, {'all runs' if stage == FINAL else 'without the test fold'}"
            rows.append([label, *(cell(found, f"constant/{name}/fitted") for name in UNITS)])
    if not stages.settings.data.path:
        true = torch.tensor([column.spec["synthetic"]["constants"][name] for name in column.coefficients])
        rows.append(["True", *map(number, [*true.tolist(), float(column.overall_coefficient(true))])])
    fitted = column.given.new_tensor([final[f"constant/{name}/fitted"] for name in column.coefficients])
    zones = figures.zone_map(column, runs.inputs[:, 2:], {"given coefficients": column.given, "discovered": fitted})
    return Section(
        "Coefficients",
        [
            "KG follows from kg and kl. Only their products with the packed height can be found from the outlets.",
            Table(
                "Median and 95 % interval over a bag's members.", ["", *(f"{n} ({u})" for n, u in UNITS.items())], rows
            ),
            Picture("The zones that the column has, and the runs' inlets.", png(zones)),
        ],
    )
