"""What the flowsheet study's report says."""

from collections.abc import Mapping

from faultsmith.flowsheet.description.balances import KINDS
from faultsmith.flowsheet.description.streams import PROPERTIES
from faultsmith.flowsheet.samples import Dataset
from faultsmith.flowsheet.simulator.steady_state import causes
from faultsmith.flowsheet.surrogates.scores import CLOSED
from faultsmith.reporting import figures
from faultsmith.reporting.report import MISSING, Picture, Section, Table, number, write_report
from faultsmith.settings.data import FlowsheetData
from faultsmith.settings.studies import FlowsheetStudy
from faultsmith.training.stages import Stages

Scores = Mapping[str, Mapping[str, float]]
TITLES = {"procgnn": "ProcGNN", "mlp": "MLP", "gcn": "GCN", "gin": "GIN", "gat": "GAT", "boosting": "Gradient boosting"}
TITLES |= {"untrained": "ProcGNN, untrained"}
CONVOLUTIONS = ("gcn", "gin", "gat")
PUBLISHED = {"single": (0.0681, 0.1140), "joint": (0.2196, 0.6773)}  # sMAPE of ProcGNN and of its best baseline
METHOD = (
    "sMAPE is the mean of 2 |predicted - true| / (|predicted| + |true|), taken for each of the ten properties and then "
    "averaged, with T in kelvin. It is on the outlets unless it says otherwise. Every model reads set-points only, "
    "and is told which species cannot be in a stream. The balanced model also learns from each stream's share of "
    "vapour, where the tables have it. ProcGNN's published figures are on Aspen data that are not public, so only "
    "margins compare, and those loosely."
)
SHARED_RULES = Table(
    "The balanced model is given these rules, most of them through the simulator's own code, and the other models must "
    "learn them. It may correct a set T, P or separator's share, but on the simulator's samples has no need to.",
    ["Unit", "Shared with the simulator", "Learned"],
    [
        ["Feed", "Its flow, composition, T and P", "Nothing"],
        ["Splitter", "The whole unit", "Nothing"],
        ["Mixer", "Flows add up, at the lowest pressure of the inlets that carry any", "T"],
        ["Heater, cooler", "The outlet has the set T", "Nothing"],
        [
            "Exchanger",
            "One side has the set T or approach, and the other gives or takes its heat",
            "The other side's T",
        ],
        ["Compressor, turbine, pump", "The outlet has the set P", "T"],
        ["Reformer, shift", "The reactions, and any set T", "Their extents, and T where none is set"],
        ["Burner", "Complete combustion, and which units take its heat", "T"],
        [
            "Flash, or a shift's liquid outlet",
            "Only water condenses, and any set T",
            "How much, and T where none is set",
        ],
        ["Separator", "The set share of each species, the tail's P, and no change of T", "Nothing"],
        [
            "All",
            "Pressure drops, that species are otherwise kept, which units are adiabatic, and the solver of loops",
            "Enthalpy, and the share of vapour",
        ],
    ],
    labels=3,
)


def write_flowsheet_report(
    stages: Stages[FlowsheetStudy], found: Mapping[str, Dataset], single: list[str], unseen: list[str]
) -> None:
    """Write report.html in the study's folder."""
    few = stages.settings.fine_tune.few
    settings: dict[str, dict[str, dict[str, float]]] = {}
    about = {
        "single": ("Single process", f"A model for each of {', '.join(single)}."),
        "joint": (
            "Joint, equal samples",
            "One model for all flowsheets. The MLP has adapters for each, and boosting separate trees. By default "
            "ProcGNN, GCN, GIN, GAT and the MLP see equally many samples, here and in every setting but the next.",
        ),
        "equal_time": (
            "Joint, equal time",
            "The same, with steps that take about equal time on a CPU. The table gives the times that they did take.",
        ),
        "zero_shot": ("Zero-shot", f"Trained on the others, and tested on {', '.join(unseen)}."),
        "fine_tune": ("Fine-tuned", f"Those models after {few} samples of it. The MLP and boosting have only those."),
        "ablation": ("Ablations", "Joint models, each without the part that it is named after."),
    }
    for name, metrics in sorted(stages.metrics.items(), key=lambda item: item[1]["smape"]):
        setting, model = name.split("/")
        settings.setdefault(setting, {})[model] = metrics
    shown = [setting for setting in about if setting in settings]
    verdicts = [f"{about[each][0]}: {_verdict(each, settings[each])}" for each in shown if each != "ablation"]
    bars = {
        about[each][0]: {_title(m): s["smape"] for m, s in settings[each].items()}
        for each in shown
        if each != "ablation"
    }
    sections = [
        Section(
            "Summary", [*verdicts, Picture("sMAPE on the outlets.", figures.png(figures.ranked_bars(bars))), METHOD]
        )
    ]
    sections.append(Section("What the balanced model is told", [SHARED_RULES]))
    sections += [Section(about[each][0], [about[each][1], *_tables(settings[each])]) for each in shown]
    rows = [
        [
            name,
            causes(each.left_out) or MISSING,
            *map(
                str,
                (len(each.samples.labels), each.left_out.total(), len(each.sheet.streams), len(each.sheet.set_points)),
            ),
        ]
        for name, each in found.items()
    ]
    header = ["Flowsheet", "Why samples were left out", "Samples", "Left out", "Streams", "Set-points"]
    folds = f"Tested on {stages.settings.test_folds} of {stages.settings.data.as_a(FlowsheetData).folds} folds."
    by_sheet = [
        [name, *(number(s[f"by_flowsheet/{name}/smape"]) for s in settings["joint"].values())] for name in found
    ]
    joint = Table("Joint sMAPE by flowsheet.", ["Flowsheet", *map(_title, settings["joint"])], by_sheet)
    sections.append(Section("Data", [Table(folds, header, rows, labels=2), joint]))
    write_report(stages.folder / "report.html", "faultsmith study: flowsheets", sections)


def _title(model: str) -> str:
    return TITLES.get(model, model)


def _verdict(setting: str, ranked: Scores) -> str:
    errors = {name: scores["smape"] for name, scores in ranked.items()}
    theirs, ours = errors["procgnn"], errors["balanced"]

    def against(kind: str, name: str) -> str:
        ratio = theirs / errors[name]
        side = f"{1 - ratio:.0%} below" if ratio < 1 else f"{ratio:.2f} times"
        return f"{side} that of the best {kind}, {_title(name)} ({number(errors[name])})"

    baseline = next(name for name in ranked if name not in ("procgnn", "balanced", "untrained"))
    text = f"ProcGNN's sMAPE is {number(theirs)}, {against('baseline', baseline)}"
    if (graph := next((name for name in ranked if name in CONVOLUTIONS), baseline)) != baseline:
        text += f", and {against('graph baseline', graph)}"
    if setting in PUBLISHED:
        text += (
            f". Its authors report {1 - PUBLISHED[setting][0] / PUBLISHED[setting][1]:.0%} below their best baseline"
        )
    return f"{text}. The balanced model's is {number(ours)}, {ours / theirs:.2g} times ProcGNN's."


def _tables(ranked: Scores) -> list[Table]:
    columns = {
        "sMAPE": "smape",
        "non-zero values only": "smape_nonzero",
        "all streams": "smape_all",
        "T MAE (K)": "mae/T",
    }
    columns |= {f"{kind} balances within {CLOSED:.0%}": f"closed/{kind}" for kind in KINDS}
    columns |= {
        "worst balance": "worst_balance",
        "samples seen": "samples_seen",
        "training (CPU s)": "training_cpu_seconds",
    }
    if any("against_procgnn/p_corrected" in scores for scores in ranked.values()):
        columns["corrected p against ProcGNN"] = "against_procgnn/p_corrected"

    def table(caption: str, keys: Mapping[str, str]) -> Table:
        rows = [[_title(name), *(number(scores.get(key)) for key in keys.values())] for name, scores in ranked.items()]
        return Table(caption, ["Model", *keys], rows)

    return [
        table("Errors, and the share of balances that close.", columns),
        table("sMAPE by property, on the outlets.", {name: f"smape/{name}" for name in PROPERTIES}),
        table("sMAPE by property, on all streams.", {name: f"smape_all/{name}" for name in PROPERTIES}),
    ]
