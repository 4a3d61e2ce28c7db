"""The report's account of the generators."""

import torch

from faultsmith.calibration.source import Source
from faultsmith.diffusion import figures
from faultsmith.diffusion.job import WITH_PHYSICS
from faultsmith.records.runs import Runs
from faultsmith.reporting import run_figures
from faultsmith.reporting.figures import png
from faultsmith.reporting.report import MISSING, Picture, Section, Table, cell, number
from faultsmith.settings.data import ReactorData
from faultsmith.training.stages import Stages

# A row's label, its stage and the prefix of its metrics.
GENERATORS = {
    "C-DDPM, network alone": ("cddpm", ""),
    "Physics loss only, network alone": ("physics_loss", ""),
    "Pg-CDDPM, network alone": ("pgcddpm", ""),
    "Pg-CDDPM, with physics": ("pgcddpm", WITH_PHYSICS),
}
SIMULATORS = {"Given equations": ("given", ""), "Fitted equations": ("fitted", ""), "Hybrid simulator": ("hybrid", "")}
# For the paper's two probes: its table, and its figures without and with physics.
NUMBERING = {"interpolation": (8, {"cddpm": 9, "pgcddpm": 10}), "extrapolation": (9, {"cddpm": 11, "pgcddpm": 12})}
METHOD = (
    "Replay RMSE is the gap between a generated run and the plant's solution from the same first row, inputs and "
    "conditions. One good run repeated would score well on it, so it comes with the distances (Wasserstein-1, to "
    "true runs), the input spread (1 is right) and the share of runs that copy a training run. Small figures are 95 % "
    "bootstrap intervals over {:,} runs; those of a distance near zero lean high."
)


class GenerationReport:
    """Tables 8 and 9, and Figures 9 to 14."""

    def __init__(self, stages: Stages, plant: Source) -> None:
        self.stages, self.metrics, self.process = stages, stages.metrics, plant.process
        self.published = {} if plant.calibration else stages.settings.published
        self.probes = self.process.spec["probes"]
        self.rare = "extrapolation" if "extrapolation" in self.probes else list(self.probes)[-1]
        self.lead = self.process.channels[self.process.names.index(self.process.spec["headline"])]
        self.others = [each.name for each in self.process.states if each != self.lead and each.measured]
        trained = {stage for stage, _ in GENERATORS.values() if stage in self.metrics}
        kept = {stage: torch.load(stages.folder / stage / "runs.pt") for stage in trained}
        self.true = kept["pgcddpm"][f"true/{self.rare}"]
        self.kept = {
            label: {probe: kept[stage][mode + probe] for probe in self.probes}
            for label, (stage, mode) in GENERATORS.items()
            if mode + self.rare in kept.get(stage, ())
        }
        self.rows = {label: row for label, row in SIMULATORS.items() if row[0] in self.metrics}
        self.rows |= {label: GENERATORS[label] for label in self.kept}

    def headline(self) -> str:
        """Return the main figures as a sentence."""
        key = f"{self.rare}/replay_{self.lead.name}_median"
        errors = [
            f"{label} {number(self.metrics[stage].get(mode + key))} {self.lead.unit}"
            for label, (stage, mode) in self.rows.items()
        ]
        return f"Median replay error in {self.lead.name} at the {self._place(self.rare)}: {'; '.join(errors)}."

    def gallery(self) -> Picture:
        """Return true and generated runs side by side."""
        sets = {"Plant's equations": self.true} | {label: kept[self.rare] for label, kept in self.kept.items()}
        runs = {label: Runs(kept["values"], torch.empty(0)) for label, kept in sets.items()}
        figure = run_figures.trajectories(self.process, runs, [self.lead.name, *self.others[-1:]])
        return Picture(f"True and generated runs at the {self._place(self.rare)}.", png(figure))

    def section(self) -> Section:
        """Return the tables and figures."""
        section = Section("Generated runs", [METHOD.format(self.stages.settings.data.as_a(ReactorData).scored_runs)])
        for probe in self.probes:
            table, pictures = NUMBERING.get(probe, (None, {}))
            section.parts.append(self._replay_table(probe, f"Table {table}. " if table else ""))
            for label, (stage, mode) in GENERATORS.items():
                if stage in pictures and not mode:
                    caption = f"Figure {pictures[stage]}. {label}, at the {self._place(probe)}."
                    section.parts.append(Picture(caption, self.stages.figure(stage, f"profiles_{probe}")))
        errors = {probe: {label: kept[probe]["rmse"] for label, kept in self.kept.items()} for probe in self.probes}
        for figure, names in ((13, [self.lead.name]), (14, self.others)):
            if names:
                caption = f"Figure {figure}. Replay RMSE of {', '.join(names)}: quartiles, and 1st to 99th percentile."
                section.parts.append(Picture(caption, png(figures.error_boxes(self.process, errors, names))))
        names = [self.lead.name, *self.others]
        rows = [
            [label, *(cell(self.metrics[stage], f"{mode}test/replay_{name}_median") for name in names)]
            for label, (stage, mode) in self.rows.items()
            if label in self.kept
        ]
        caption = (
            "Median RMSE against held-out runs, given their first rows and inputs. Any sensor noise counts as error."
        )
        section.parts.append(Table(caption, ["Generator", *names], rows))
        return section

    def _place(self, probe: str) -> str:
        spans = [
            f"{name} = {' to '.join(map(str, span)) if isinstance(span, list) else span}"
            for name, span in self.probes[probe].items()
        ]
        return probe.replace("_", " ") + f" ({', '.join(spans)})" * bool(spans)

    def _replay_table(self, probe: str, numbering: str) -> Table:
        lead, baseline = self.lead.name, self.metrics["cddpm"]
        distances = [key.split("/")[1] for key in baseline if key.startswith(f"{probe}/") and key.endswith("_distance")]
        columns = {f"{lead} {name} ({self.lead.unit})": f"replay_{lead}_{name}" for name in ("median", "mean", "p99")}
        columns |= {f"{name} median": f"replay_{name}_median" for name in self.others}
        columns |= {key.replace("_", " "): key for key in (*distances, "input_spread", "copies")}
        columns[f"disasters (true: {baseline[f'{probe}/true_share_disaster']:.2f})"] = "share_disaster"
        rows, caption = [], f"{numbering}Replay RMSE at the {self._place(probe)}."
        for label, (stage, mode) in self.rows.items():
            metrics, prefix = self.metrics[stage], f"{mode}{probe}/"
            rows.append([label, *(cell(metrics, prefix + key) for key in columns.values())])
            if failed := metrics[f"{prefix}failed_replays"]:
                caption += f" {label}: {failed:.0f} replays failed and are left out."
            if mode:
                further, redrawn = metrics[f"{prefix}corrected_further"], metrics[f"{prefix}redrawn"]
                caption += f" With physics, {further:.0f} runs were corrected further and {redrawn:.0f} drawn again."
        for stage, errors in self.published.get("replay", {}).get(probe, {}).items():
            paper = {f"replay_{name}_median": value for name, value in errors.items()}
            label = f"Paper's {'Pg-CDDPM' if stage == 'pgcddpm' else 'C-DDPM'}, one run"
            rows.append([label, *(str(paper.get(key, MISSING)) for key in columns.values())])
        header, *lines = zip(["", *columns], *rows, strict=True)  # a column for each generator fits the page
        return Table(caption, header, lines)
