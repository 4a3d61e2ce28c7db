"""Bring what an earlier release stored in a checkpoint up to the present format."""

from typing import Any

FORMAT = 2
_NETWORKS_OF_FORMAT_1 = {
    "tabular.MLP": "mlp",
    "hybrid.Hybrid": "hybrid",
    "balanced.Balanced": "balanced",
    "convolutions.Convolutions": "convolutions",
    "procgnn.ProcGNN": "procgnn",
    "networks.Recurrent": "recurrent",
    "guided.SteadyStateGuided": "steady_state_guided",
    "networks.Context": "context",
    "networks.EncoderDecoder": "encoder_decoder",
}
_JOBS_OF_FORMAT_1 = {"absorber.job.AbsorberJob": "absorber", "flowsheet.job.SurrogateJob": "surrogate"}


def migrate(about: dict[str, Any]) -> dict[str, Any]:
    """Return our part of a checkpoint as the present format has it. `format` still says what it was written as."""
    if about["format"] == 1:
        model = dict(about["model"])
        if "network" in model:
            model["network"] = _NETWORKS_OF_FORMAT_1.get(model["network"], model["network"])
        role = "diagnoser" if model["name"] == "gru" else "generator"
        model["job"] = _JOBS_OF_FORMAT_1.get(model.get("job", ""), role)
        if role == "diagnoser":
            model["anywhere"] = False
        about = {"role": role, "seconds": 0.0} | about | {"model": model}
        # Its `private` told only of tables, so nothing proves that its process was not the user's own.
        about |= {"from_tables": about["private"], "private": True}
    return about | {"model": _implied(about["model"]) | about["model"]}


def _implied(model: dict[str, Any]) -> dict[str, Any]:
    """Return the values that a graph network had for the settings that it was stored without."""
    if model.get("network") == "procgnn":
        return {"waves": 0, "hidden": 4 * model["width"] // 3, "shortcuts": False}
    return {"waves": 0} if model.get("network") == "convolutions" else {}
