"""A calibrated process as a folder: its settings for people to read, and its equations as data, which run no code."""

from pathlib import Path

from omegaconf import OmegaConf

from faultsmith.files import write_json, write_text
from faultsmith.plants.plant import Plant, load_plant
from faultsmith.process_files import EQUATIONS, PROCESS, RECORDED, layout, read_process


def save_plant(folder: Path, plant: Plant) -> None:
    """Write the two files."""
    write_json(
        folder / EQUATIONS,
        {key: plant.spec[key] for key in RECORDED if key in plant.spec} | {"layout": layout(plant.spec)},
    )
    settings = {key: value for key, value in plant.spec.items() if key not in RECORDED}
    write_text(folder / PROCESS, OmegaConf.to_yaml({"file": EQUATIONS} | settings))


def open_plant(location: str) -> Plant:
    """Open what `save_plant` wrote, or the process of a trained model's checkpoint."""
    path = Path(location).expanduser().absolute()
    folder = path.parent if path.name == PROCESS else path
    if (folder / PROCESS).is_file() and (folder / EQUATIONS).is_file():
        settings = read_process(folder / PROCESS, recorded=True)
        return load_plant(settings["process"] | {"table": settings["table"]})
    from faultsmith.training import checkpoints  # it needs torch

    return Plant(checkpoints.load(location).about["process"])
