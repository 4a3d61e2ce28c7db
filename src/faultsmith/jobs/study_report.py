"""What the study's report says. Its tables and figures carry the paper's numbering."""

from pathlib import Path

import torch

from faultsmith.data.runs import Runs
from faultsmith.diagnosis.hazard import CLASSES
from faultsmith.evaluation import figures
from faultsmith.evaluation.diagnosis import FALSE_ALARMS, confusion
from faultsmith.evaluation.report import MISSING, Picture, Section, Table, cell, number, write_report
from faultsmith.jobs.generators import WITH_PHYSICS
from faultsmith.jobs.stages import Stages
from faultsmith.processes import build_process

GENERATORS = {
    "C-DDPM, network alone": ("cddpm", ""),
    "Pg-CDDPM, network alone": ("pgcddpm", ""),
    "Pg-CDDPM, with physics": ("pgcddpm", WITH_PHYSICS),
}
DIAGNOSERS = {
    "gru_case1": "Case 1: no disasters",
    "gru_case2": "Case 2: + Pg-CDDPM disasters",
    "gru_case3": "Case 3: + C-DDPM disasters",
    "gru": "Default: + Pg-CDDPM runs",
    "gru_equations": "+ runs from the equations",
    "gru_sensors": "Default, plain sensors only",
}
ALARMS = {"gru": "GRU", "trees": "Gradient-boosted trees", "threshold": "Best threshold alarm"}
TESTS = ("split", "mixed")
# For the paper's two probes: its table, and its figures without and with physics.
NUMBERING = {"interpolation": (8, 9, 10), "extrapolation": (9, 11, 12)}


class StudyReport:
    """Turns finished stages into sections."""

    def __init__(self, stages: Stages) -> None:
        self.stages, self.metrics, self.settings = stages, stages.metrics, stages.settings
        self.process = build_process(self.settings["process"])
        self.published = self.settings.get("published", {})
        self.probes = self.process.spec["probes"]
        self.headline = self.process.channels[self.process.names.index(self.process.spec["headline"])]
        self.kept = {name: torch.load(stages.folder / name / "runs.pt") for name in ("cddpm", "pgcddpm")}
        first = next(iter(self.probes))
        self.generators = {
            label: (stage, mode) for label, (stage, mode) in GENERATORS.items() if mode + first in self.kept[stage]
        }

    def write(self, path: Path) -> None:
        """Write the page."""
        sections = [self._summary(), self._generation(), self._classes(), self._diagnosis(), self._warning()]
        write_report(path, f"faultsmith study: {self.process.spec['name']}", sections)

    def _place(self, probe: str) -> str:
        spans = {
            name: " to ".join(map(str, span)) if isinstance(span, list) else span
            for name, span in self.probes[probe].items()
        }
        return f"{probe.replace('_', ' ')} ({', '.join(f'{name} = {span}' for name, span in spans.items())})"

    def _summary(self) -> Section:
        probe = "extrapolation" if "extrapolation" in self.probes else list(self.probes)[-1]
        key = f"{probe}/replay_{self.headline.name}_median"
        errors = ", ".join(
            f"{number(self.metrics[stage].get(mode + key))} {self.headline.unit} for {label.replace(', ', ' (')})"
            for label, (stage, mode) in self.generators.items()
        )
        f1 = {name: self.metrics[name]["mixed/macro_f1"] for name in DIAGNOSERS}
        sets = {"true": self.kept["pgcddpm"][f"true/{probe}"]}
        sets |= {label: self.kept[stage][mode + probe] for label, (stage, mode) in self.generators.items()}
        runs = {label: Runs(kept["values"], torch.empty(0)) for label, kept in sets.items()}
        shown = [channel.name for channel in self.process.states[-2:]]
        model = self.settings["pgcddpm"]
        return Section(
            "Summary",
            [
                f"At the {self._place(probe)} the median replay error in {self.headline.name} is {errors}. "
                f"On the mixed test, generated runs take the diagnoser's macro F1 from {f1['gru_case1']:.3f} to "
                f"{f1['gru']:.3f}. Runs solved straight from the equations give {f1['gru_equations']:.3f}"
                + (", which is no worse." if f1["gru_equations"] >= f1["gru"] else "."),
                "Collocation trains Pg-CDDPM on runs solved from the equations in the rare region, which the paper does "
                "not do. "
                + (
                    "So the rare region is new to the data but not to the network."
                    if model["physics_weight"] * model["collocation_weight"]
                    else "It is switched off in this study."
                ),
                "With exact equations the simulator alone is enough, and no generator can beat it. Physics while "
                "sampling solves the equations along the generated first row and inputs, so its accuracy is the "
                "solver's and no credit to the network. The two are always reported apart.",
                "The paper gives no equations or data. Our figures are on its parameters with our own rate law and "
                "hazard score, so the comparison with its numbers is loose.",
                Picture(
                    f"True and generated runs at the {self._place(probe)}.",
                    figures.png(figures.trajectories(self.process, runs, shown)),
                ),
            ],
        )

    def _generation(self) -> Section:
        section = Section("Generated runs")
        section.parts.append(
            "Replay RMSE is the gap between a generated run and the plant's solution from the same first row, inputs "
            "and conditions. One good run repeated would score well on it, so the distances (Wasserstein-1, against true "
            "runs) and the input spread (1 is right) stand beside it. Small figures are 95 % bootstrap intervals over "
            f"{self.settings['data']['scored_runs']:,} runs; those of a distance near zero lean high."
        )
        for probe in self.probes:
            table, *pictures = NUMBERING.get(probe, (None,))
            section.parts.append(self._replay_table(probe, f"Table {table}. " if table else ""))
            for figure, (label, (stage, _)) in zip(pictures, self.generators.items(), strict=False):
                caption = f"Figure {figure}. {label}, at the {self._place(probe)}."
                section.parts.append(Picture(caption, self.stages.figure(stage, f"profiles_{probe}")))
        errors = {
            probe: {label: self.kept[stage][mode + probe]["rmse"] for label, (stage, mode) in self.generators.items()}
            for probe in self.probes
        }
        others = [channel.name for channel in self.process.states if channel != self.headline]
        for figure, names in ((13, [self.headline.name]), (14, others)):
            caption = f"Figure {figure}. Replay RMSE of {', '.join(names)}: quartiles, and 1st to 99th percentile."
            section.parts.append(Picture(caption, figures.png(figures.error_boxes(self.process, errors, names))))
        return section

    def _replay_table(self, probe: str, numbering: str) -> Table:
        lead = self.headline.name
        others = [channel.name for channel in self.process.states if channel != self.headline]
        distances = [
            key.removeprefix(f"{probe}/")
            for key in self.metrics["cddpm"]
            if key.startswith(f"{probe}/") and key.endswith("_distance")
        ]
        columns = {
            f"{lead} {name} ({self.headline.unit})": f"replay_{lead}_{name}" for name in ("median", "mean", "p99")
        }
        columns |= {f"{name} median": f"replay_{name}_median" for name in others}
        columns |= {key.replace("_", " "): key for key in (*distances, "input_spread", "copies", "failed_replays")}
        true = self.metrics["cddpm"][f"{probe}/true_share_disaster"]
        columns[f"disasters (true: {true:.2f})"] = "share_disaster"
        rows = [
            [label, *(cell(self.metrics[stage], f"{mode}{probe}/{key}") for key in columns.values())]
            for label, (stage, mode) in self.generators.items()
        ]
        for stage, errors in self.published.get("replay", {}).get(probe, {}).items():
            paper = {f"replay_{name}_median": value for name, value in errors.items()}
            label = f"Paper's {'Pg-CDDPM' if stage == 'pgcddpm' else 'C-DDPM'}, one run"
            rows.append([label, *(str(paper.get(key, MISSING)) for key in columns.values())])
        caption = f"{numbering}Replay RMSE at the {self._place(probe)}."
        if (further := self.metrics["pgcddpm"].get(f"{WITH_PHYSICS}{probe}/corrected_further")) is not None:
            redrawn = self.metrics["pgcddpm"][f"{WITH_PHYSICS}{probe}/redrawn"]
            caption += f" With physics, {further:.0f} runs were corrected further and {redrawn:.0f} drawn again."
        return Table(caption, ["Generator", *columns], rows)

    def _classes(self) -> Section:
        rows = []
        for stage, label in DIAGNOSERS.items():
            counts = [int(self.metrics[stage][f"train/runs_{name}"]) for name in CLASSES]
            paper = self.published.get("counts", {}).get(stage)
            notes = [f"\npaper {count}" for count in (*paper, sum(paper))] if paper else [""] * (len(counts) + 1)
            rows.append([label, *(f"{count}{note}" for count, note in zip((*counts, sum(counts)), notes, strict=True))])
        wanted = self.settings["data"]["per_class"]["observed"]
        shortfalls = [
            f"{name} gave too few disasters: {found:.0f} of the {wanted} asked for."
            for stage, name in (("gru_case2", "Pg-CDDPM"), ("gru_case3", "C-DDPM"))
            if (found := self.metrics[stage]["train/runs_disaster"]) < wanted
        ]
        figure = self.stages.figure
        return Section(
            "Hazard classes",
            [
                " ".join(["Every run, generated or not, is labelled by its own hazard score.", *shortfalls]),
                Picture(
                    "Figure 8. Hazard scores of Pg-CDDPM's runs, and their contributions.", figure("pgcddpm", "hazard")
                ),
                Picture(
                    "Figure 15. The observed runs that every diagnoser gets.", figure("gru_case1", "training_runs")
                ),
                Picture(
                    "Figure 16. The same with Pg-CDDPM's disasters (case 2).", figure("gru_case2", "training_runs")
                ),
                Picture("The default diagnoser's training runs.", figure("gru", "training_runs")),
                Table("Table 10. Training runs of each class.", ["Diagnoser", *CLASSES, "total"], rows),
            ],
        )

    def _diagnosis(self) -> Section:
        keys = {
            f"{test}{noise}".replace("_", ", "): f"{test}{noise}/macro_f1" for test in TESTS for noise in ("", "_noisy")
        }
        keys["calibration error, mixed"] = "mixed/calibration_error"
        overview = [
            [label, *(cell(self.metrics[stage], key) for key in keys.values())] for stage, label in DIAGNOSERS.items()
        ]
        section = Section(
            "Diagnosis",
            [
                f"Both tests hold {self.settings['data']['per_class']['test']} fresh true runs of each class. The split "
                "test is our reading of the paper's: disasters come from the rare region and the rest from observed "
                "conditions, so recognising the region passes it. The mixed test draws every class from both, and is the "
                f"headline. The plain sensors are {', '.join(self.process.spec['sensors'])}.",
                Table("Macro F1, without and with sensor noise.", ["Diagnoser", *keys], overview),
            ],
        )
        for test in TESTS:
            scores = {
                metric: {
                    label: [self.metrics[stage][f"{test}/{metric}_{name}"] for name in CLASSES]
                    for stage, label in DIAGNOSERS.items()
                }
                for metric in ("precision", "recall", "f1")
            }
            rows = []
            for metric in ("precision", "recall"):
                for stage, label in DIAGNOSERS.items():
                    paper = self.published.get(metric, {}).get(stage) if test == "split" else None
                    notes = [f"\npaper {value:.2f}" for value in paper] if paper else [""] * len(CLASSES)
                    values = zip(scores[metric][label], notes, strict=True)
                    rows.append([metric, label, *(f"{value:.3f}{note}" for value, note in values)])
            matrices = {label: confusion(self.metrics[stage], test) for stage, label in DIAGNOSERS.items()}
            section.parts.extend(
                [
                    Table(f"Table 11. Precision and recall, {test} test.", ["Metric", "Diagnoser", *CLASSES], rows, 2),
                    Picture(f"Figure 17. Confusion matrices, {test} test.", figures.png(figures.confusions(matrices))),
                    Picture(f"Figure 18. Scores by class, {test} test.", figures.png(figures.class_bars(scores))),
                ]
            )
        return section

    def _warning(self) -> Section:
        section = Section("Early warning")
        section.parts.append(
            "On a complete, clean, fully measured run the hazard rule needs no diagnoser. Here the mixed test is noisy and "
            "read row by row. An alarm goes off when suspicion of a disaster first passes a level that "
            f"{FALSE_ALARMS:.0%} of the other validation runs pass. Warning time is what is left of a disaster when it is "
            "flagged, a miss counting as none. The trees learn from the same runs as the GRU."
        )
        columns = {
            "macro F1": "macro_f1",
            "calibration error": "calibration_error",
            "false alarms": "false_alarms",
            "disasters flagged": "detected",
            "flagged by half time": "detected_by_half",
            f"warning time ({self.process.spec['time_unit']})": "warning_time",
        }
        for stage, title in (("gru", "All channels"), ("gru_sensors", "Plain sensors only")):
            metrics = self.metrics[stage]
            rows = [
                [label, *(cell(metrics, f"alarm/{name}/{key}") for key in columns.values())]
                for name, label in ALARMS.items()
            ]
            caption = f"{title}."
            for wording, key in (("macro F1", "macro_f1"), ("warning time", "warning_time")):
                best = max(ALARMS, key=lambda name, key=key, metrics=metrics: metrics.get(f"alarm/{name}/{key}", -1))  # type: ignore[misc]
                caption += f" Best {wording}: {ALARMS[best]}."
            section.parts.append(Table(caption, ["Method", *columns], rows))
            section.parts.append(Picture(f"{title}: earliness and calibration.", self.stages.figure(stage, "warning")))
        keys = {
            f"{name}: {wording}": f"mixed_noisy/{key}_{name}"
            for name in self.process.conditions
            for wording, key in (("mean error", "cause_error"), ("share within 2 sd", "cause_within_2sd"))
        }
        rows = [
            [DIAGNOSERS[stage], *(cell(self.metrics[stage], key) for key in keys.values())]
            for stage in ("gru", "gru_sensors")
        ]
        section.parts.append(Table("Estimates of the cause, noisy mixed test.", ["Diagnoser", *keys], rows))
        return section
