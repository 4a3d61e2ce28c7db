"""The report's account of the diagnosers."""

from collections.abc import Iterable, Mapping, Sequence

from faultsmith.calibration.source import Source
from faultsmith.diagnosis import figures
from faultsmith.diagnosis.scores import FALSE_ALARMS, confusion
from faultsmith.plants.hazard import CLASSES
from faultsmith.reporting.figures import png
from faultsmith.reporting.report import Picture, Section, Table, cell
from faultsmith.training.stages import Stages

DIAGNOSERS = {
    "gru_case1": "Case 1: observed runs only",
    "gru_case2": "Case 2: + Pg-CDDPM disasters",
    "gru_case3": "Case 3: + C-DDPM disasters",
    "gru": "Default: + Pg-CDDPM runs",
    "gru_cddpm": "+ C-DDPM runs",
    "gru_given": "+ runs of the given equations",
    "gru_fitted": "+ runs of the fitted equations",
    "gru_equations": "+ runs straight from the simulator",
    "gru_sensors": "Default, plain sensors only",
}
ALARMS = {"gru": "GRU", "trees": "Gradient-boosted trees", "threshold": "Best threshold alarm"}
TESTS = ("split", "mixed")
TEST_METHOD = (
    "Both tests hold up to {} fresh true runs of each class. The split test is our reading of the paper's: disasters "
    "come from the rare region and the rest from observed conditions, so recognising the region passes it. The mixed "
    "test draws every class from both, and is the headline. The plain sensors are {}."
)
ALARM_METHOD = (
    "On a complete, clean, fully measured run the hazard rule needs no diagnoser. Here the mixed test is noisy and "
    "read row by row. An alarm goes off when suspicion of a disaster first passes a level that "
    f"{100 * FALSE_ALARMS:.0f} % of the other validation runs pass. Warning time is what is left of a disaster when it "
    "is flagged, a miss counting as none. The trees learn from the same start-ups as the GRU."
)
ANYWHERE_METHOD = (
    "The tests above are start-ups. This one holds noisy true windows from anywhere in long records, with inputs that "
    "step, drift or rest, at any allowed conditions. Only a start-up's first rows are exempt from the hazard rule. "
    "These diagnosers learn such windows from the equations, whatever the source of their start-ups. Each window is "
    "also judged with one sensor frozen, wrongly scaled or swapped with another."
)


class DiagnosisReport:
    """Tables 10 and 11, Figures 8 and 15 to 18, and early warning."""

    def __init__(self, stages: Stages, plant: Source) -> None:
        self.figure, self.metrics, self.process = stages.figure, stages.metrics, plant.process
        self.sizes = plant.data.per_class
        self.published = {} if plant.calibration else stages.settings.published
        self.labels = {stage: label for stage, label in DIAGNOSERS.items() if stage in self.metrics}

    def headline(self) -> str:
        """Return the main figures as sentences."""
        alone, added, default, simulated = (
            self.metrics[name]["mixed/macro_f1"] for name in ("gru_case1", "gru_case2", "gru", "gru_equations")
        )
        return (
            f"On the mixed test, generated disasters take the diagnoser's macro F1 from {alone:.3f} to {added:.3f}. "
            f"The default diagnoser reaches {default:.3f}, and with runs straight from the simulator in place of "
            f"generated ones {simulated:.3f}{', which is no worse' * (simulated >= default)}."
        )

    def classes(self) -> Section:
        """Return what the diagnosers were trained on."""
        rows = []
        for stage, label in self.labels.items():
            counts = [int(self.metrics[stage][f"train/runs_{name}"]) for name in CLASSES]
            paper = self.published.get("counts", {}).get(stage)
            rows.append([label, *_beside([*counts, sum(counts)], paper and [*paper, sum(paper)], "d")])
        observed, wanted = self.metrics["gru_case1"]["train/runs_disaster"], self.sizes.observed
        shortfalls = [
            f"{name} gave too few disasters: {found:.0f} of the {wanted} asked for."
            for stage, name in (("gru_case2", "Pg-CDDPM"), ("gru_case3", "C-DDPM"))
            if (found := self.metrics[stage]["train/runs_disaster"] - observed) < wanted
        ]
        pictures = {
            "Figure 8. Hazard scores of Pg-CDDPM's runs, and their contributions.": ("pgcddpm", "hazard"),
            "Figure 15. The observed runs that every diagnoser gets.": ("gru_case1", "training_runs"),
            "Figure 16. The same with Pg-CDDPM's disasters (case 2).": ("gru_case2", "training_runs"),
            "The default diagnoser's training runs.": ("gru", "training_runs"),
        }
        return Section(
            "Hazard classes",
            [
                " ".join(["Every run, generated or not, is labelled by its own hazard score.", *shortfalls]),
                *(Picture(caption, self.figure(*source)) for caption, source in pictures.items()),
                Table("Table 10. Training runs of each class.", ["Diagnoser", *CLASSES, "total"], rows),
            ],
        )

    def scores(self) -> Section:
        """Return how well they did."""
        columns = {
            test.replace("_", ", "): f"{test}/macro_f1" for test in ("split", "split_noisy", "mixed", "mixed_noisy")
        }
        columns |= {"errors, mixed, noisy": "mixed_noisy/errors", "calibration error, mixed": "mixed/calibration_error"}
        if "held_out/errors" in self.metrics["gru"]:
            columns["errors, held-out runs"] = "held_out/errors"
        section = Section("Diagnosis", [TEST_METHOD.format(self.sizes.test, ", ".join(self.process.spec["sensors"]))])
        guided, plain = (self.metrics[stage]["split/macro_f1"] for stage in ("gru_case2", "gru_case3"))
        if plain >= guided - 0.01:
            section.parts.append(
                f"C-DDPM's disasters serve about as well as Pg-CDDPM's here, or better ({plain:.3f} against "
                f"{guided:.3f} on the split test). From all channels a diagnoser mostly has to learn the hazard rule, "
                "and runs need not be physically true to teach that."
            )
        section.parts.append(self._table("Macro F1 on each test, and shares of errors.", self.labels, columns))
        for test in TESTS:
            scores = {
                metric: {
                    label: [self.metrics[stage][f"{test}/{metric}_{name}"] for name in CLASSES]
                    for stage, label in self.labels.items()
                }
                for metric in ("precision", "recall", "f1")
            }
            published = self.published if test == "split" else {}
            rows = [
                [metric, label, *_beside(scores[metric][label], published.get(metric, {}).get(stage), ".2f")]
                for metric in ("precision", "recall")
                for stage, label in self.labels.items()
            ]
            matrices = {label: confusion(self.metrics[stage], test) for stage, label in self.labels.items()}
            section.parts.extend(
                [
                    Table(f"Table 11. Precision and recall, {test} test.", ["Metric", "Diagnoser", *CLASSES], rows, 2),
                    Picture(f"Figure 17. Confusion matrices, {test} test.", png(figures.confusions(matrices))),
                    Picture(f"Figure 18. Scores by class, {test} test.", png(figures.class_bars(scores))),
                ]
            )
        return section

    def warning(self) -> Section:
        """Return how early they are, beside the baselines."""
        section, titles = (
            Section("Early warning", [ALARM_METHOD]),
            {"gru": "All channels", "gru_sensors": "Plain sensors"},
        )
        columns = {
            "macro F1": "macro_f1",
            "calibration error": "calibration_error",
            "false alarms": "false_alarms",
            "disasters flagged": "detected",
            "flagged by half time": "detected_by_half",
            f"warning time ({self.process.spec['time_unit']})": "warning_time",
        }
        for stage, title in titles.items():
            metrics, caption = self.metrics[stage], f"{title}."
            for wording, key in (("macro F1", "macro_f1"), ("warning time", "warning_time")):
                found = {label: metrics.get(f"alarm/{name}/{key}", -1) for name, label in ALARMS.items()}
                caption += f" Best {wording}: {max(found, key=found.__getitem__)}."
            rows = [
                [label, *(cell(metrics, f"alarm/{name}/{key}") for key in columns.values())]
                for name, label in ALARMS.items()
            ]
            section.parts.append(Table(caption, ["Method", *columns], rows))
            section.parts.append(Picture(f"{title}: earliness and calibration.", self.figure(stage, "warning")))
        return section

    def anywhere(self) -> list[Section]:
        """Return how those that learned windows from anywhere judge them, their causes and their sensors."""
        stages = [stage for stage in self.labels if "anywhere/macro_f1" in self.metrics[stage]]
        if not stages:
            return []
        columns = {
            "macro F1": "anywhere_noisy/macro_f1",
            "errors": "anywhere_noisy/errors",
            "sound windows marked": "anywhere_noisy/marked",
            "faulty sensors marked": "faulty_sensor/marked",
            "faulty sensors named": "faulty_sensor/named",
            "disasters hidden by one, unmarked": "faulty_sensor/hidden_disasters",
        }
        section = Section("Anywhere in a record", [ANYWHERE_METHOD])
        section.parts.append(self._table("Windows from anywhere, and faulty sensors.", stages, columns))
        wordings = {"mean error": "error", "error of guessing healthy": "size", "share within 2 sd": "within_2sd"}
        for name in self.process.conditions:
            causes = {wording: f"anywhere_noisy/faulty_cause_{key}_{name}" for wording, key in wordings.items()}
            section.parts.append(
                self._table(f"Estimates of {name}, on the windows that have that fault.", stages, causes)
            )
        return [section]

    def _table(self, caption: str, stages: Iterable[str], columns: Mapping[str, str]) -> Table:
        rows = [[self.labels[stage], *(cell(self.metrics[stage], key) for key in columns.values())] for stage in stages]
        return Table(caption, ["Diagnoser", *columns], rows)


def _beside(ours: Sequence[float], paper: Sequence[float] | None, style: str) -> list[str]:
    """Format our values, each over the paper's if it has one."""
    return [
        f"{value:{style}}" + (f"\npaper {paper[index]:{style}}" if paper else "") for index, value in enumerate(ours)
    ]
