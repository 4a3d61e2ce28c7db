"""A generated healthy record beside the plant's own."""

import numpy as np

from faultsmith.operation.autoregression import filled
from faultsmith.operation.generator import RecordGenerator
from faultsmith.records.history import History
from faultsmith.reporting import figures
from faultsmith.reporting.report import Part, Picture, Section, Table, number
from faultsmith.seeds import derive_seed

SHOWN_ROWS, SHOWN_TAGS, MOST_ROWS = 1440, 16, 30_000
STATISTICS = {"mean": "Mean", "sd": "Sd", "change": "RMS change in a row", "still": "Share of rows unchanged"}


class Comparison:
    """Draws a record a few times as long as the plant's."""

    def __init__(self, generator: RecordGenerator, history: History, seed: int) -> None:
        self.generator, recorded = generator, filled(history)[0]
        rng = np.random.default_rng(derive_seed(seed, "compared record"))
        generated = generator.record(rng, None, np.zeros(min(3 * len(recorded), MOST_ROWS)))
        changes = np.diff(recorded, axis=0)[np.isfinite(history.healthy.spans[1:])], np.diff(generated, axis=0)
        self.statistics = [
            {
                "mean": values.mean(0),
                "sd": values.std(0),
                "change": np.sqrt((moves**2).mean(0)),
                "still": (moves == 0).mean(0),
            }
            for values, moves in zip((recorded, generated), changes, strict=True)
        ]
        tags, rows = generator.tags, min(len(recorded), SHOWN_ROWS)
        self.figure, axes = figures.grid(min(len(tags.columns), SHOWN_TAGS), 2, 5.5, 1.2, sharex="all", sharey="row")
        for column, title, values in zip(axes.T, ("The plant", "Generated"), (recorded, generated), strict=True):
            for axis, readings in zip(column, values[:rows].T, strict=False):
                axis.plot(tags.dt * np.arange(rows), readings, lw=0.7)
            column[0].set_title(title, fontsize=10)
            column[-1].set_xlabel(f"time ({tags.time_unit})" if tags.time_unit else "time")
        for axis, tag in zip(axes[:, 0], tags.columns, strict=False):
            axis.set_ylabel(f"{tag.name}\n{tag.unit}".strip(), rotation=0, ha="right", va="center", fontsize=9)

    def metrics(self) -> dict[str, float]:
        """Return the median ratios of the generated spreads to the recorded ones, over the tags that move."""
        recorded, generated = self.statistics
        moving = recorded["change"] > 0
        ratios = {f"{key}_ratio": generated[key][moving] / recorded[key][moving] for key in ("sd", "change")}
        return {key: float(np.median(each)) for key, each in ratios.items() if len(each)}

    def sections(self) -> list[Section]:
        """Return the training's report."""
        tags, faulting = self.generator.tags, self.generator.faulting
        declared = list(faulting.plant.faults) if faulting else []
        summary: list[Part] = [
            f"faultsmith generate can add: {', '.join([*declared, 'TAG_bias and TAG_frozen for any tag'])}.",
            "A fault acts through the equations and the declared controllers. Other inputs do not answer to it."
            if faulting
            else "Without equations, a sensor's fault changes that tag alone: no controller answers to it.",
            Picture("The plant's first rows, and as many new ones", figures.png(self.figure)),
        ]
        rows = [
            [f"{tag.name} ({tag.unit})" if tag.unit else tag.name]
            + ["\n".join(number(each[key][index]) for each in self.statistics) for key in STATISTICS]
            for index, tag in enumerate(tags.columns)
        ]
        table = Table("The plant's record, and below it a generated one", ["Tag", *STATISTICS.values()], rows)
        return [Section("Summary", summary), Section("Tag by tag", [table])]
