"""Plans a field file: choose the network's size, train, measure, and meet the target."""

from dataclasses import replace

import numpy as np

from nfcodec.encoder.error_stats import error_limit, root_mean_square
from nfcodec.encoder.field.design import FieldDesign
from nfcodec.encoder.field.fitting import FieldFitter, TrainedField
from nfcodec.encoder.field.plan import FieldPlan
from nfcodec.encoder.job import EncodingJob
from nfcodec.encoder.weight_rounding import WEIGHT_FORMATS, round_network
from nfcodec.errors import OptionError, TargetError, too_small
from nfcodec.format.header import Notes, Rounding, round_to_digits
from nfcodec.format.network.weights import pack_network
from nfcodec.format.validity import cast

MEASURED_POINTS = 2**15
# What a trained weight takes at most, nearly always.
BYTES_PER_WEIGHT = {"float32": 3.5, "float16": 1.8, "int8": 0.93}
NOTES_BYTES = 160
MAX_CHOSEN_UNITS = 512


def _measure(fitter: FieldFitter, design: FieldDesign, field: TrainedField) -> Notes:
    """The error between cells, and each weight format's drift."""
    between = fitter.points.between(MEASURED_POINTS)
    between_rmse, cell_rmse = (
        root_mean_square(fitter.values(field.stored.network, field.frequencies, points) - points.values)
        for points in (between.points, between.nearest_cells)
    )
    advice = None
    if between_rmse > 1.25 * cell_rmse + 2 * root_mean_square(between.uncertainty) + 0.002 * fitter.field.scales[0]:
        culprit = "sigma" if design.encoding == "gaussian" else "omega" if design.activation == "sine" else "width"
        advice = f"the field fits its cells but is noise between them; lower `{culprit}`"
    cells = fitter.points.cells.thinned(MEASURED_POINTS, fitter.rng)
    reference = fitter.values(field.unrounded, field.frequencies, cells)
    rounding = {}
    for weights in WEIGHT_FORMATS:
        stored = round_network(field.unrounded, weights)
        drift = np.abs(fitter.values(stored.network, field.frequencies, cells) - reference)
        rounding[weights] = Rounding(
            weight_bytes=len(pack_network(stored)),
            drift_mean=round_to_digits(np.nanmean(drift), 3),
            drift_max=round_to_digits(np.nanmax(drift), 3),
        )
    return fitter.job.notes(between_rmse=round_to_digits(between_rmse), advice=advice, rounding=rounding)


def _measured_plan(fitter: FieldFitter, design: FieldDesign, field: TrainedField) -> FieldPlan:
    return fitter.plan(field, _measure(fitter, design, field))


def _within_budget(fitter: FieldFitter, budget: int) -> FieldPlan:
    job = fitter.job
    if job.options["width"]:
        raise OptionError("`size` and `ratio` choose the width; leave out `width`")

    def with_units(units: int) -> FieldDesign:
        frequency_count = job.options["frequencies"] or min(fitter.design.frequency_count, units)
        return replace(fitter.design, hidden_units=units, frequency_count=frequency_count)

    def likely_bytes(design: FieldDesign) -> float:
        float16_count = design.waves * design.axes + sum(design.sizes[1:])
        return design.parameters * BYTES_PER_WEIGHT[job.weight_format] + 2 * float16_count

    designs = [with_units(units) for units in range(1, MAX_CHOSEN_UNITS + 1)]
    # The smallest network shows what the header and the masks take.
    stored = round_network(designs[0].first_weights(fitter.rng), job.weight_format)
    untrained = TrainedField(stored, stored.network, designs[0].frequencies(fitter.rng))
    overhead = job.encode(fitter.plan(untrained, job.notes())).size + NOTES_BYTES
    smallest = int(overhead + likely_bytes(designs[0])) + 1
    room = budget - overhead
    while designs := [design for design in designs if likely_bytes(design) <= room]:
        design = designs.pop()
        plan = _measured_plan(fitter, design, fitter.fit(design, job.weight_format, fitter.default_steps()))
        excess = job.encode(plan).size - budget
        if excess <= 0:
            return plan
        room -= excess * 6 // 5
        smallest = max(smallest, budget + excess)
    raise too_small(budget, smallest, job.raster.raw_bytes)


def _to_error(fitter: FieldFitter) -> FieldPlan:
    job = fitter.job
    dtype = job.raster.plane_type(0)
    max_error = job.options["max_error"]
    bound = np.inf if max_error is None else error_limit(max_error, dtype) / job.raster.parts**0.5
    rmse = (job.options["rmse"] or np.inf) / job.raster.parts**0.5
    sample = fitter.points.cells.thinned(MEASURED_POINTS, fitter.rng)
    latest: tuple[TrainedField, FieldPlan] | None = None

    def plan_of(field: TrainedField) -> FieldPlan:
        nonlocal latest
        if latest is None or latest[0] is not field:
            latest = field, _measured_plan(fitter, fitter.design, field)
        return latest[1]

    def meets_everywhere(field: TrainedField) -> bool:
        errors = job.encode(plan_of(field)).errors
        return errors.max_error <= bound and errors.rmse <= rmse

    def good_enough(field: TrainedField) -> bool:
        values = fitter.values(field.stored.network, field.frequencies, sample)
        errors = np.abs(cast(np.nan_to_num(values), dtype) - sample.values)
        return np.nanmax(errors) <= bound and root_mean_square(errors) <= rmse and meets_everywhere(field)

    steps = fitter.default_steps()
    field = fitter.fit(fitter.design, job.weight_format, steps, good_enough)
    if not meets_everywhere(field):
        notes = job.encode(plan_of(field)).front.header.notes
        reached = f"a maximum error of {notes.max_error:.4g} and an RMSE of {notes.rmse:.4g}"
        raise TargetError(
            f"after {steps} steps the field reached only {reached}; raise `steps` or `width`, or use the default preset"
        )
    return plan_of(field)


def plan_field(job: EncodingJob) -> FieldPlan:
    targets = (job.options["max_error"], job.options["rmse"])
    if 0 in targets:
        raise OptionError("a field is never lossless; use the default preset")
    fitter = FieldFitter(job)
    if job.byte_budget is not None:
        return _within_budget(fitter, job.byte_budget)
    if any(targets):
        return _to_error(fitter)
    return _measured_plan(fitter, fitter.design, fitter.fit(fitter.design, job.weight_format, fitter.default_steps()))
