"""What an engineer should know before trusting a monitor."""

import numpy as np

from faultsmith.monitoring.lessons import Lessons
from faultsmith.monitoring.report_text import by_fault, counted, duration, percent, score_cells
from faultsmith.monitoring.sources import MARGIN, Choice
from faultsmith.monitoring.trials import CAUGHT, MONITOR, Findings
from faultsmith.plants.faults import HELD, UNKNOWN
from faultsmith.reporting.report import MISSING, Part, Section, Table, number

CONFUSED = 0.05  # share of a fault's alarms
SOURCES = {
    "generated": "Generated faults: their effects, added to held-out stretches of the plant's healthy record",
    "recorded": "Recorded faults: held-out parts of the labelled runs",
}
ORIGINS = {
    "replay": "The record itself",
    "bootstrap": "A block bootstrap of the record",
    "autoregression": "A Gaussian autoregression's records",
    "diffusion": "The diffusion model's records",
}


def sections(lessons: Lessons, findings: Findings, choice: Choice) -> list[Section]:
    """Return the training report."""
    found = [_summary(lessons, findings), _false_alarms(lessons, findings)]
    found += [_reach(lessons, findings)] if lessons.named else []
    found += [_confusion(findings), _comparison(lessons, findings)] if findings.scores else []
    return [*found, _source(choice), _sensors(lessons)]


def _summary(lessons: Lessons, findings: Findings) -> Section:
    tags, steps = lessons.knowledge.tags, len(lessons.healthy.steps)
    sources = [f"{steps:,} healthy steps of {len(tags.columns)} tags ({duration(steps * tags.dt, tags.time_unit)})"]
    sources += ["the process's equations"] * bool(lessons.healthy.usual.plant)
    sources += [f"{len(lessons.declared)} declared faults"] * bool(lessons.declared)
    sources += [f"labelled runs of {len(lessons.recorded)} faults"] * bool(lessons.recorded)
    names = [*(each.name for each in lessons.declared), *lessons.recorded]
    names += ["a bias or a frozen reading of each tag"] * lessons.names_sensors
    parts: list[Part] = [
        f"It learned from {', '.join(sources)}.",
        f"It can name: {', '.join(dict.fromkeys(names)) or 'no fault'}. Anything else is called {UNKNOWN}.",
    ]
    for source, scores in findings.scores.items():
        own = scores[MONITOR]
        parts.append(
            f"On {source} faults it is in alarm for {percent(own.get('detected'))} of their steps, and has the right "
            f"name for {percent(own.get('named'))}."
        )
    if lessons.declared:
        parts.append(
            "Generated faults come from the same equations that taught it. A real fault that acts otherwise will be "
            "named less well."
        )
    if lessons.recorded:
        parts.append(
            "Where a fault has fewer than six labelled runs, the held-out steps come from the runs that it learned "
            "from, so a new occurrence will be named less well."
        )
    if not lessons.healthy.usual.plant and lessons.names_sensors:
        parts.append(
            "Without equations, a change in the process that moves only one tag looks like that sensor's bias, and "
            "is named so."
        )
    if lessons.healthy.points < 15:
        parts.append(
            f"The record holds only about {lessons.healthy.points:.0f} independent operating points, so the monitor "
            "allows "
            "for more drift than it has seen. A longer record would make it more sensitive."
        )
    return Section("Summary", parts)


def _false_alarms(lessons: Lessons, findings: Findings) -> Section:
    tags, own = lessons.knowledge.tags, findings.false_alarms[MONITOR]
    watched = duration(len(lessons.healthy.steps) * tags.dt, tags.time_unit)
    return Section(
        "False alarms",
        [
            f"The level is set for at most {percent(lessons.spec.false_alarms)} of healthy steps in alarm "
            "(model.false_alarms), on held-out healthy steps alone.",
            "As a check on the plant's own record, a level was found on two thirds of it and tried on the other "
            "third, in turn. "
            f"That raised {counted(own['raised'], 'alarm')} in {watched}, which covered {percent(own['share'])} of "
            "the steps.",
        ],
    )


def _reach(lessons: Lessons, findings: Findings) -> Section:
    tags, rows = lessons.knowledge.tags, []
    units = {column.name: column.unit for column in tags.columns}
    for fault in lessons.named:
        found = findings.reach.loc[fault.name].dropna() if fault.name in findings.reach.index else {}
        unit = units.get(fault.target, "") if fault.kind in ("bias", "drift") else ""
        unit += f"/{tags.time_unit}" * (fault.kind == "drift" or fault.place == "balance")
        smallest = (
            "not caught"
            if "smallest" not in found
            else "caught"
            if fault.kind in HELD
            else f"{found['smallest']:.2g} {unit}" + " or less" * int(found["all_caught"])
        )
        declared = (
            f"{fault.size[0]:g} to {fault.size[1]:g} {unit}"
            if fault in lessons.declared and fault.kind not in HELD
            else MISSING
        )
        delays = [duration(found.get(key), tags.time_unit) for key in ("delay", "delay_at_largest")]
        rows.append(
            [
                fault.name,
                f"{fault.target}: {fault.kind}",
                declared,
                smallest,
                *delays,
                percent(found.get("size_error")),
            ]
        )
    header = [
        "Fault",
        "Is",
        "Declared sizes",
        "Smallest caught",
        "Delay at that size",
        "Delay at the largest",
        "Error of its size",
    ]
    wait = duration(0.75 * lessons.steps * tags.dt, tags.time_unit)
    caption = (
        f"Generated faults, as steps. A size is caught if {CAUGHT:.0%} of its trials are in alarm after {wait}. "
        "Delays and errors are medians"
    )
    return Section("What it will catch", [Table(caption, header, rows, 2)])


def _confusion(findings: Findings) -> Section:
    parts: list[Part] = []
    for source, table in findings.confusion.items():
        pairs = table.stack().sort_values(ascending=False)
        rows = [
            [true, name, percent(share)] for (true, name), share in pairs.items() if true != name and share >= CONFUSED
        ]
        parts.append(
            Table(SOURCES[source], ["This fault", "Is taken for", "In this share of its alarms"], rows, 2)
            if rows
            else f"No {source} fault is taken for any one other in {CONFUSED:.0%} of its alarms."
        )
    return Section("What these sensors cannot tell apart", parts)


def _comparison(lessons: Lessons, findings: Findings) -> Section:
    parts: list[Part] = [
        "Each method's level is set in the same way. Each baseline keeps the setting that detects most of these very "
        "faults."
    ]
    unit = lessons.knowledge.tags.time_unit
    for source, scores in findings.scores.items():
        rows = [
            [
                method + (f"\n{findings.settings[method]}" if method in findings.settings else ""),
                *score_cells(each, unit),
                percent(findings.false_alarms[method]["share"]),
            ]
            for method, each in scores.items()
        ]
        parts.append(
            Table(SOURCES[source], ["Method", "Detected", "Named", "Median delay", "False alarms, on the plant"], rows)
        )
        best = max(findings.settings, key=lambda method: scores[method].get("detected", 0))
        if scores[best].get("detected", 0) > scores[MONITOR].get("detected", 0):
            parts.append(f"{best} detects more of the {source} faults than the monitor does, though it names none.")
        parts.append(by_fault(f"The monitor, by {source} fault", scores[MONITOR], unit))
    return Section("Against the usual detectors", parts)


def _source(choice: Choice) -> Section:
    parts: list[Part] = [f"The networks learned from faults that were added to: {ORIGINS[choice.source].lower()}."]
    if choice.trials:
        parts.append(
            "Each source taught a small network, which was then tried on faults added to a sixth of the record that no "
            f"source had seen. The lowest loss wins, but the record itself is kept unless it is beaten by {MARGIN:.0%}."
        )
        rows = [
            [ORIGINS[name], number(trial.loss), percent(trial.named), "used" * (name == choice.source)]
            for name, trial in choice.trials.items()
        ]
        parts.append(Table("On held-out healthy steps, with generated faults", ["Source", "Loss", "Named", ""], rows))
    return Section("The source of healthy operation", parts)


def _sensors(lessons: Lessons) -> Section:
    healthy, columns = lessons.healthy, lessons.knowledge.tags.columns
    watched, plant = healthy.usual.regression.watched, healthy.usual.plant
    readings = healthy.steps.values[:, watched]
    errors = np.sqrt(np.nanmean((readings - healthy.residuals.expected) ** 2, axis=0))
    rows = [
        [columns[tag].name, columns[tag].unit, number(spread), number(error)]
        for tag, spread, error in zip(watched, np.nanstd(readings, axis=0), errors, strict=True)
    ]
    parts: list[Part] = [
        Table(
            "On held-out healthy steps of the plant", ["Tag", "Unit", "Its sd", "RMS error of the next step"], rows, 2
        )
    ]
    if plant and lessons.plant and plant.spec["uncertain"]:
        rows = [
            [name, f"{lessons.plant.constants[name]:.4g}", f"{plant.constants[name]:.4g}"]
            for name in plant.spec["uncertain"]
        ]
        parts.append(
            Table(
                "Constants, fitted for prediction. faultsmith calibrate gives their intervals",
                ["Constant", "Given", "Fitted"],
                rows,
            )
        )
    return Section("How well it predicts", parts)
