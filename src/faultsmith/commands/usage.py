"""A command's --help. Hydra's own takes a second to list every folder of conf/, of which few are choices."""

from collections.abc import Sequence

from omegaconf import OmegaConf

from faultsmith import config


def usage(command: str, overrides: Sequence[str]) -> str:
    """List the command's groups, and its settings as `overrides` leave them."""
    composed = config.composition(command, config.prepare(overrides), with_hydras_own=True)
    # Every command has the group data, so that any experiment composes.
    hidden = {"published"} if config.KINDS[command].knows("data") else {"data"}
    groups = sorted(group for group in composed.hydra.runtime.choices if "/" not in group and group not in hidden)
    choices = [f"{group}: {', '.join(found)}" for group in groups if (found := config.options(group)) != ["default"]]
    settings = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    lines = [f"Usage: faultsmith {command} [-m] KEY=VALUE ...", "", "Groups (group=option):", *choices, ""]
    return "\n".join([*lines, "Settings (key.subkey=value):", OmegaConf.to_yaml(settings)])
