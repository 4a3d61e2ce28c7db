"""What the study's report says. Its tables and figures carry the paper's numbering."""

from faultsmith.calibration.source import Source
from faultsmith.diagnosis.report import DiagnosisReport
from faultsmith.diffusion.report import GenerationReport
from faultsmith.reporting.report import Picture, Section, write_report
from faultsmith.settings.studies import ReactorStudy
from faultsmith.training.stages import Stages

EXACT = (
    "With exact equations the simulator alone is enough, and no generator can beat it. Physics while sampling solves "
    "the equations along the generated first row and inputs, so its accuracy is the solver's and no credit to the "
    "network. The two are always reported apart."
)
COLLOCATION = (
    "Collocation trains Pg-CDDPM on runs solved from the equations in the rare region, which the paper does not do. "
    "So the rare region is new to the data but not to the network."
)
PHYSICS_LOSS = (
    "The generator with the physics loss only sees no solved run. It learns the rare region from how far its own runs "
    "there are from the equations."
)
PAPER = (
    "The paper (Siddique, Aryal and Lu, 2026) is compared through its tables alone. Our figures are on its parameters "
    "with our own rate law and hazard score, not on its data, so the comparison is loose."
)
TRUTH_UNKNOWN = (
    "Nobody has seen this plant's disasters, so the calibrated equations stand in for the truth in replay errors and "
    "in the split and mixed tests. Those figures say how well the models follow the equations. Only the figures on "
    "held-out runs, and the calibration's, say how well they follow the plant."
)
TRUTH_KNOWN = (
    "The models saw only noisy runs at observed conditions, and equations that are partly wrong. They are judged "
    "against the true plant, which is built in for this purpose."
)


def write_study_report(stages: Stages[ReactorStudy], plant: Source) -> None:
    """Write report.html in the study's folder."""
    generation, diagnosis = GenerationReport(stages, plant), DiagnosisReport(stages, plant)
    model = stages.settings.pgcddpm
    summary = Section("Summary", [f"{generation.headline()} {diagnosis.headline()}"])
    sections = [summary]
    if plant.calibration:
        summary.parts.append(TRUTH_UNKNOWN if plant.truth is plant.process else TRUTH_KNOWN)
        picture = Picture("Held-out runs, and each model's free run.", (stages.folder / "calibration.png").read_bytes())
        sections.append(Section("Calibration", [*plant.calibration.findings(), picture]))
    if model.physics_weight * model.collocation_weight:
        summary.parts.append(COLLOCATION)
    if "physics_loss" in stages.metrics:
        summary.parts.append(PHYSICS_LOSS)
    summary.parts.append(EXACT)
    if generation.published:
        summary.parts.append(PAPER)
    summary.parts.append(generation.gallery())
    sections += [
        generation.section(),
        diagnosis.classes(),
        diagnosis.scores(),
        *diagnosis.anywhere(),
        diagnosis.warning(),
    ]
    write_report(stages.folder / "report.html", f"faultsmith study: {plant.process.spec['name']}", sections)
