"""Plans and encodes a field file: choose the width, train, measure, and meet the target."""

from dataclasses import replace

import numpy as np

from nfcodec.cells.validity import cast
from nfcodec.container.header import Architecture, Header, Notes, Rounding, brief
from nfcodec.container.tiling import Tiling
from nfcodec.encoding.draft import Context, Draft, Job, Plan
from nfcodec.encoding.field_design import Design
from nfcodec.encoding.field_fit import FieldTask, Fit, root_mean_square
from nfcodec.encoding.quantizer import limit_for
from nfcodec.encoding.records import Record, exact_record, zones_record
from nfcodec.encoding.settings import CHOICES
from nfcodec.encoding.zoning import field_zones
from nfcodec.errors import OptionError, TargetError, too_small
from nfcodec.field.surface import Surface
from nfcodec.network.weights import pack_network, round_network

MEASURED_POINTS = 2**15
# What a trained weight takes at most, nearly always.
BYTES_PER_WEIGHT = {"float32": 3.5, "float16": 1.8, "int8": 0.93}
NOTES_BYTES = 160


def plan_field(task: FieldTask, fit: Fit, notes: Notes) -> Plan:
    raster, network = task.context.source.raster, fit.stored.network
    field = task.field_with(len(fit.frequencies))
    surface = Surface(field, network, fit.frequencies)

    def encode(job: Job, tiling: Tiling) -> list[Record]:
        box, records, planes = tiling.box(job.tile), [], tiling.planes_of[job.group]
        values = surface.cells(*box) if planes.start < raster.data_planes else np.empty(0)
        for plane, surroundings in zip(planes, job.pieces, strict=True):
            piece = surroundings.crop(box.within(job.around))
            zones = (
                field_zones(piece, task.context.settings.sea_level, task.data.ranges[plane])
                if plane < raster.data_planes
                else None
            )
            if zones is None:
                records.append(exact_record(piece.cells))
            else:
                records.append(zones_record(zones, zones.confine(cast(values[plane], piece.cells.dtype))))
        return records

    shape = Architecture(network.activation, fit.stored.format, network.sizes)
    header = Header(raster, task.header.groups, field, notes, task.header.tile, [shape])
    return Plan(header, encode, [fit.stored], fit.frequencies.astype("<f2").tobytes())


def _measure(task: FieldTask, design: Design, fit: Fit) -> Notes:
    """The error between cells, and each weight format's drift."""
    between, homes, doubts = task.data.between(MEASURED_POINTS)
    between_rmse, cell_rmse = (
        root_mean_square(task.values(fit.stored.network, fit.frequencies, own) - own.values) for own in (between, homes)
    )
    advice = None
    if between_rmse > 1.25 * cell_rmse + 2 * root_mean_square(doubts) + 0.002 * task.field.scales[0]:
        culprit = (
            "--sigma" if design.encoding == "gaussian" else "--omega" if design.activation == "sine" else "--width"
        )
        advice = f"the field fits its cells but is noise between them; lower {culprit}"
    cells, rounding = task.data.cells.thinned(MEASURED_POINTS, task.rng), {}
    reference = task.values(fit.unrounded, fit.frequencies, cells)
    for weights in CHOICES["weights"]:
        stored = round_network(fit.unrounded, weights)
        drift = np.abs(task.values(stored.network, fit.frequencies, cells) - reference)
        rounding[weights] = Rounding(
            len(pack_network(stored)), None, brief(np.nanmean(drift), 3), brief(np.nanmax(drift), 3)
        )
    return Notes(between_rmse=brief(between_rmse), advice=advice, rounding=rounding)


def _narrowed(design: Design, width: int, settings_frequencies: int | None) -> Design:
    return replace(design, width=width, frequency_count=settings_frequencies or min(design.frequency_count, width))


def _within_budget(task: FieldTask, budget: int) -> Draft:
    context, settings = task.context, task.context.settings
    if settings.width:
        raise OptionError("--size and --ratio choose the width; leave out --width")
    # The smallest network shows what the header and the masks take.
    least = _narrowed(task.design, 1, settings.frequencies)
    untrained = round_network(least.first_weights(task.rng), settings.weights)
    overhead = (
        Draft(context, plan_field(task, Fit(untrained, untrained.network, least.frequencies(task.rng)), Notes())).size
        + NOTES_BYTES
    )
    designs = [_narrowed(task.design, width, settings.frequencies) for width in range(1, 513)]
    room = budget - overhead
    while True:
        sizes = [
            own.parameters * BYTES_PER_WEIGHT[settings.weights] + 2 * own.waves * own.axes + 2 * sum(own.sizes[1:])
            for own in designs
        ]
        designs = [own for own, size in zip(designs, sizes, strict=True) if size <= room]
        if not designs:
            raise too_small(
                budget,
                int(overhead + sizes[0]) + 1 if sizes else overhead + NOTES_BYTES,
                context.source.raster.raw_bytes,
            )
        fit = task.fit(design := designs.pop(), settings.weights, task.default_steps())
        draft = Draft(context, plan_field(task, fit, _measure(task, design, fit)))
        if draft.size <= budget:
            return draft
        room -= (draft.size - budget) * 6 // 5


def _to_error(task: FieldTask) -> Draft:
    context, settings, raster = task.context, task.context.settings, task.context.source.raster
    dtype = raster.plane_type(0)
    bound = np.inf if settings.max_error is None else limit_for(settings.max_error, dtype) / raster.parts**0.5
    rmse = np.inf if settings.rmse is None else settings.rmse / raster.parts**0.5
    sample = task.data.cells.thinned(MEASURED_POINTS, task.rng)
    latest: tuple[Fit, Draft] | None = None

    def draft_of(fit: Fit) -> Draft:
        nonlocal latest
        if latest is None or latest[0] is not fit:
            latest = fit, Draft(context, plan_field(task, fit, _measure(task, task.design, fit)))
        return latest[1]

    def meets_everywhere(fit: Fit) -> bool:
        return draft_of(fit).errors.max_error <= bound and draft_of(fit).errors.rmse <= rmse

    def good_enough(fit: Fit) -> bool:
        values = task.values(fit.stored.network, fit.frequencies, sample)
        errors = np.abs(cast(np.nan_to_num(values), dtype) - sample.values)
        return np.nanmax(errors) <= bound and root_mean_square(errors) <= rmse and meets_everywhere(fit)

    fit = task.fit(task.design, settings.weights, steps := task.default_steps(), good_enough)
    if not meets_everywhere(fit):
        notes = draft_of(fit).notes
        reached = f"a maximum error of {notes.max_error:.4g} and an RMSE of {notes.rmse:.4g}"
        raise TargetError(
            f"after {steps} steps the field reached only {reached}; raise --steps or --width, or use the default preset"
        )
    return draft_of(fit)


def encode_field(context: Context) -> Draft:
    settings = context.settings
    if settings.max_error == 0 or settings.rmse == 0:
        raise OptionError("a field is never lossless; use the default preset")
    task = FieldTask(context)
    if context.byte_budget is not None:
        return _within_budget(task, context.byte_budget)
    if settings.max_error is not None or settings.rmse is not None:
        return _to_error(task)
    fit = task.fit(task.design, settings.weights, task.default_steps())
    return Draft(context, plan_field(task, fit, _measure(task, task.design, fit)))
