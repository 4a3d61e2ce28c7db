"""Do once what hundreds of brief trainings would repeat.

Only results that are the same each time are reused, but for pictures: each is built, and one of each kind is drawn.
"""

import copy
import json

import yaml

from faultsmith.garbage import collect_seldom

collect_seldom()  # before the large imports


def spare():
    _parse_each_file_once()
    _draw_each_kind_of_figure_once()
    _simulate_each_absorber_once()


def _simulate_each_absorber_once():
    from faultsmith.absorber.column import Absorber

    simulate, runs = Absorber.simulate, {}

    def simulate_once(column, count, rng, noise=True):
        key = json.dumps(column.spec), repr(column.constants), count, rng.get_state().numpy().tobytes(), noise
        if key not in runs:
            runs[key] = simulate(column, count, rng, noise), rng.get_state()
        rng.set_state(runs[key][1])
        return copy.deepcopy(runs[key][0])

    Absorber.simulate = simulate_once


def _parse_each_file_once():
    load, parsed = yaml.load, {}

    def load_once(stream, Loader):
        if not hasattr(stream, "seek"):
            return load(stream, Loader)
        start, key = stream.tell(), (stream.read(), Loader.__name__)
        if key not in parsed:
            stream.seek(start)
            parsed[key] = load(stream, Loader)
        return copy.deepcopy(parsed[key])

    yaml.load = load_once


def _draw_each_kind_of_figure_once():
    from matplotlib.figure import Figure

    save, drawn = Figure.savefig, {}

    def save_once(figure, buffer, **options):
        kind = tuple(
            (each.get_title(), each.get_xlabel(), each.get_ylabel(), each.get_xscale(), each.get_yscale())
            for each in figure.axes
        )
        if kind in drawn:
            buffer.write(drawn[kind])
        else:
            save(figure, buffer, **options)
            drawn[kind] = buffer.getvalue()

    Figure.savefig = save_once
