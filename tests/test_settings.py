"""Settings are checked the same wherever they come from: YAML, Python or a checkpoint."""

import pickle
from dataclasses import replace

import pytest
import torch
from conftest import STORED
from omegaconf import OmegaConf

import faultsmith
from faultsmith import InputError, config
from faultsmith.settings.models import ModelSettings
from faultsmith.settings.schema import leaves


@pytest.mark.parametrize(
    ("command", "overrides"),
    [
        ("train", []),
        *(("study", [f"plan={plan}"]) for plan in config.options("plan")),
        ("generate", ["checkpoint=x"]),
        ("optimize", ["checkpoint=x"]),
    ],
)
def test_every_value_of_conf_reaches_the_dataclass_and_no_number_takes_a_word(command, overrides):
    settings = config.load(command, overrides)
    given, kept = OmegaConf.to_container(config.composition(command, overrides), resolve=True), settings.plain()
    assert dict(leaves(given)).items() <= dict(leaves(kept)).items()
    assert config.KINDS[command].parse(kept) == settings == pickle.loads(pickle.dumps(settings))
    # Mappings of users' names have their own readers, and Lightning checks the trainer's devices.
    free = ("process.", "table.", "published.", "hidden.", "trainer.devices")
    for key, value in leaves(kept):
        if type(value) in (int, float, bool) and not key.startswith(free):
            *path, last = key.split(".")
            holder = spoiled = settings.plain()
            for name in path:
                holder = holder[name]
            holder[last] = "many"
            with pytest.raises(InputError, match=f"^{key} must be .*, not 'many'$"):
                config.KINDS[command].parse(spoiled)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+model.widht=3", "unknown setting 'model.widht'"),
        ("+model.physics_weight=3 model=gru", "unknown setting 'model.physics_weight'"),
        ("~model.steps", "give model.steps=..."),
        ("model.steps=true", "model.steps must be a whole number above 0, not True"),
        ("model.decay=1", "model.decay must be true or false, not 1"),
        ("model.learning_rate=inf", "model.learning_rate must be a number above 0, not inf"),
        ("model.widths=[8,0]", r"model.widths\[1\] must be a whole number above 0, not 0"),
        ("model.schedule.name=linear", "give model.schedule.beta_start=..."),
        ("sampler.method=euler", "unknown sampler.method 'euler'; choose from multistep, ancestral"),
        ("process.solver.rtol=0", "process.solver.rtol must be a number above 0, not 0"),
        ("data.per_class.test=20000000", "data.per_class.test=20000000 is past the limit of 10,000,000"),
    ],
)
def test_a_bad_setting_is_named_in_full(override, message):
    with pytest.raises(InputError, match=f"^{message}"):
        config.load("train", override.split())


def test_a_fault_cannot_take_a_negative_time_to_grow():
    with pytest.raises(InputError, match=r"^ramp must be a number, 0 or more, not -5"):
        config.load("simulate", ["process=jacketed", "fault=fouling", "ramp=-5"])


def test_python_and_checkpoints_meet_the_same_limits(tmp_path):
    model = config.load("train").model
    assert ModelSettings.parse(OmegaConf.create(model.plain())) == model
    with pytest.raises(InputError, match="memory must be a whole number, 0 or more"):
        replace(model, memory=-1)
    with pytest.raises(InputError, match=r"^runs must be a whole number above 0, not 2\.5"):
        faultsmith.simulate(2.5)
    content = torch.load(STORED / "mlp.ckpt")
    content["faultsmith"]["model"]["layers"] = 10**9
    torch.save(content, tmp_path / "huge.ckpt")
    with pytest.raises(InputError, match=r"model\.layers"):
        faultsmith.predict(tmp_path / "huge.ckpt")
