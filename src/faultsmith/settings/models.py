"""The settings of conf/model/.

Checkpoints hold them, so a field that is added needs a value for stored ones: see training/migrations.py.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from faultsmith.errors import InputError
from faultsmith.plugins import is_outside
from faultsmith.settings.rules import Amount, Count, Dropout, Names, Positive, Rule, Seed, Whole, number
from faultsmith.settings.schema import Settings

Method = Literal["multistep", "ancestral"]


def _is_dotted(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


OwnClass = Annotated[str, Rule("a class such as package.Net", lambda name: _is_dotted(name) and is_outside(name))]


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    name: str
    job: str
    steps: Count
    optimizer: Literal["muon", "adam"]
    learning_rate: Positive
    decay: bool
    weight_decay: Amount = 0


@dataclass(frozen=True, kw_only=True)
class Pluggable(ModelSettings):
    """A model whose network may be a class of the user's own."""

    network: Annotated[str, Rule("a short name, or a class such as package.Net", _is_dotted)] | None = None
    options: Names = field(default_factory=dict)  # each +model.options.KEY, for such a class

    @property
    def own_network(self) -> str | None:
        """The class, if it is from outside faultsmith."""
        return self.network if is_outside(self.network) else None


# Generators.


@dataclass(frozen=True, kw_only=True)
class NoiseSchedule(Settings):
    name: Literal["cosine", "linear"]

    @classmethod
    def ignores(cls, key: str) -> bool:
        """The paper's betas stay behind when its schedule is replaced."""
        return NoiseSchedule.knows(key)


@dataclass(frozen=True, kw_only=True)
class LinearSchedule(NoiseSchedule):
    tags: ClassVar = {"name": ("linear",)}

    beta_start: Positive
    beta_end: Positive
    steps: Count


@dataclass(frozen=True, kw_only=True)
class OwnSampler(Settings):
    """How a generator samples unless `sampler` says otherwise."""

    method: Method
    steps: Count
    physics: bool


@dataclass(frozen=True, kw_only=True)
class Sampling(OwnSampler):
    """What a generator is put to work with."""

    tolerance: Positive


@dataclass(frozen=True, kw_only=True)
class CddpmSettings(Pluggable):
    tags: ClassVar = {"job": ("generator",)}

    network: OwnClass | None = None
    widths: Annotated[list[Count], Rule("a list of whole numbers above 0", bool)]
    memory: Whole
    drivers_first: bool
    prediction: Literal["clean", "noise"]
    schedule: NoiseSchedule
    robust: Amount
    batch_size: Count
    sampler: OwnSampler


@dataclass(frozen=True, kw_only=True)
class PgCddpmSettings(CddpmSettings):
    physics_weight: Amount
    residual_weight: Amount
    collocation_weight: Amount
    collocation_batch: Count


@dataclass(frozen=True, kw_only=True)
class OperationSettings(ModelSettings):
    tags: ClassVar = {"job": ("operation",)}

    width: Count
    penalty: Amount
    batch_size: Count


# Diagnosers and monitors.


@dataclass(frozen=True, kw_only=True)
class DiagnoserSettings(Pluggable):
    tags: ClassVar = {"job": ("diagnoser",)}

    network: OwnClass | None = None
    channels: list[str] | None
    anywhere: bool
    width: Count
    layers: Count
    pooling: bool
    early: bool
    side_weight: Amount
    noise: bool
    source: Literal["generator", "equations", "given", "fitted", "jitter", "none"]
    add: Literal["all", "disasters"]
    baselines: bool
    batch_size: Count


@dataclass(frozen=True, kw_only=True)
class MonitorSettings(ModelSettings):
    tags: ClassVar = {"job": ("monitor",)}

    false_alarms: Annotated[float, number("a share above 0 and at most 0.1", lambda share: 0 < share <= 0.1)]
    sensor_faults: Annotated[Any, Rule("auto, true or false", lambda value: value in ("auto", True, False))]
    generated_steps: Count
    examples: Count
    width: Count
    layers: Count
    dropout: Dropout
    batch_size: Count
    source: Literal["auto", "replay", "bootstrap", "autoregression", "diffusion"] = "replay"
    operation: OperationSettings | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.source == "diffusion" and not self.operation:
            raise InputError("model.source=diffusion needs the generator that model.operation=null leaves out")


# The absorber.


@dataclass(frozen=True, kw_only=True)
class Splits(Settings):
    members: Count
    folds: Count
    repeats: Count
    split_seed: Seed


@dataclass(frozen=True, kw_only=True)
class Resampling(Splits):
    resampling: Literal["bag", "test_fold", "folds"]


@dataclass(frozen=True, kw_only=True)
class AbsorberSettings(Pluggable):
    tags: ClassVar = {"job": ("absorber",)}

    ensemble: Resampling


@dataclass(frozen=True, kw_only=True)
class RecurrentSettings(AbsorberSettings):
    tags: ClassVar = {"job": ("absorber",), "network": ("recurrent",)}

    cell: Literal["rnn", "gru", "lstm"]
    width: Count
    layers: Count
    dropout: Dropout


@dataclass(frozen=True, kw_only=True)
class NeuralOdeSettings(AbsorberSettings):
    tags: ClassVar = {"job": ("absorber",), "network": ("context", "encoder_decoder")}

    uncoupled: bool
    width: Count
    layers: Count
    latent: Count


@dataclass(frozen=True, kw_only=True)
class GuidedSettings(NeuralOdeSettings):
    tags: ClassVar = {"job": ("absorber",), "network": ("steady_state_guided",)}

    physics_weight: Amount
    collocation_weight: Amount
    collocation_batch: Count


# Flowsheets.


@dataclass(frozen=True, kw_only=True)
class SurrogateSettings(Pluggable):
    tags: ClassVar = {"job": ("surrogate",)}

    width: Count
    layers: Count
    batch_size: Count


@dataclass(frozen=True, kw_only=True)
class BalancedSettings(SurrogateSettings):
    tags: ClassVar = {"job": ("surrogate",), "network": ("balanced",)}

    vapour: bool


@dataclass(frozen=True, kw_only=True)
class Penalties(Settings):
    mass: Amount
    component: Amount
    atom: Amount


@dataclass(frozen=True, kw_only=True)
class DirectSettings(SurrogateSettings):
    tags: ClassVar = {"job": ("surrogate",), "network": ("mlp",)}

    logarithmic: bool
    knee: Amount
    penalties: Penalties


@dataclass(frozen=True, kw_only=True)
class GraphSettings(DirectSettings):
    tags: ClassVar = SurrogateSettings.tags

    dropout: Dropout
    waves: Amount


@dataclass(frozen=True, kw_only=True)
class ConvolutionSettings(GraphSettings):
    tags: ClassVar = {"job": ("surrogate",), "network": ("convolutions",)}

    convolution: Literal["gcn", "gin", "gat"]


@dataclass(frozen=True, kw_only=True)
class ProcGnnSettings(GraphSettings):
    tags: ClassVar = {"job": ("surrogate",), "network": ("procgnn",)}

    hidden: Count
    shortcuts: bool
    ratios: bool
    gate: bool
    two_way: bool
    attention: bool
    differential: bool
    residual: bool
    set2set: bool


@dataclass(frozen=True, kw_only=True)
class BoostingSettings(Settings):
    trees: Count
    leaves: Count
    learning_rate: Positive
