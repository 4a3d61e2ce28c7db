"""Simulate flowsheets into a stream table."""

import logging
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.flowsheet.description.sheets import load_sheets, narrowed
from faultsmith.flowsheet.simulator.steady_state import causes, feasible_samples
from faultsmith.flowsheet.tables import named_points, set_point_columns, stream_frame
from faultsmith.progress import progress
from faultsmith.seeds import derive_seed
from faultsmith.settings.commands import SimulateCommand

log = logging.getLogger(__name__)


def frames(settings: SimulateCommand) -> Iterator[pd.DataFrame]:
    """Yield `runs` feasible samples of each flowsheet, as `data.path` reads them."""
    if settings.noise or settings.plot:
        raise InputError("a flowsheet takes no noise or plot; faultsmith predict draws one")
    sheets = load_sheets(settings.process["flowsheets"])
    names = [column.name for column in set_point_columns(sheets)]
    for sheet in sheets:
        left_out: Counter[str] = Counter()
        low, high = narrowed(sheet, settings.conditions)
        with progress(f"Simulating {sheet.name}", settings.short_runs) as advance:
            for points, streams, labels in feasible_samples(
                sheet, settings.short_runs, derive_seed(settings.seed, f"simulate {sheet.name}"), left_out, (low, high)
            ):
                advance(labels[-1])
                blank = dict.fromkeys(names, np.full(len(labels), np.nan))
                yield stream_frame(sheet, labels, streams, blank | named_points(sheet, points))
        if left_out:
            log.info("%s: left out %d infeasible samples: %s", sheet.name, left_out.total(), causes(left_out))
