"""Plans and encodes a multiscale file: study a sample, choose a style, tune the networks, meet the target."""

from dataclasses import replace
from functools import lru_cache

from nfcodec.container.header import Group, Header, Notes, Plane, brief
from nfcodec.container.tiling import Tiling
from nfcodec.encoding.draft import Context, Draft, Job, Plan
from nfcodec.encoding.layout import modelled_groups, plane_groups, tile_shape
from nfcodec.encoding.quantizer import Fidelity
from nfcodec.encoding.records import Record, Style, Traits, encode_plane
from nfcodec.encoding.rehearsal import Programs, guides_at
from nfcodec.encoding.search import land
from nfcodec.encoding.starting import SHAPES, starting_network
from nfcodec.encoding.study import Estimate, Study
from nfcodec.encoding.styles import styles_for
from nfcodec.encoding.tuning import Networks, programs_of, rounding_costs, shapes_for, starting_networks, tune
from nfcodec.errors import too_small
from nfcodec.multiscale.runner import Walker, compile_heads
from nfcodec.network.weights import pack_network

# For each effort.
SAMPLE_CELLS = (0, 2_400_000, 4_000_000, 6_000_000)
STEPS = (0, 1200, 3000, 10000)
CANDIDATES = (1, 1, 2, 4)  # Of styles, and of shapes.
# Below either, the corrections teach too little, and training only roughens the surface.
LEAST_TRAINED_BYTES, LEAST_TRAINED_BITS = 1000, 0.03
FRONT_BYTES = 1500  # A guess, until the first pass.


def _size_slope(bits: float) -> float:
    """Of the size against the step, in logarithms, as elevation models typically show it at this rate."""
    return -1 / (0.75 + 0.62 * bits)


def _with_step(style: Style, step: float) -> Style:
    return replace(style, fidelity=style.fidelity._replace(step=step))


class _Planner:
    def __init__(self, context: Context) -> None:
        self._context, settings, self._raster = context, context.settings, context.source.raster
        self._dtype = self._raster.plane_type(0)
        self._study = Study(context.source, SAMPLE_CELLS[settings.effort], settings.threads)
        self._guides = {
            guides_at(position) for group in modelled_groups(self._raster) for position in range(len(group))
        }
        self._custom = any(
            flag is not None for flag in (settings.steps, settings.width, settings.layers, settings.activation)
        )
        self._bits = 0.0  # For each cell, as first estimated. All candidates are judged at this one rate.
        # The two parts of a complex cell share its error.
        self._part_share = 1.0 if self._raster.parts == 1 else 0.7071
        exact = settings.rmse == 0 or settings.max_error == 0 or not self._study.groups
        self._target = None if exact else settings.rmse if context.byte_budget is None else context.byte_budget
        self._bound = 0.0 if exact or self._target is None else None
        if settings.max_error and not exact:
            self._bound = settings.max_error * self._part_share

    def _step_limits(self) -> tuple[float, float]:
        """From one that is lossless to one that leaves no corrections."""
        finest = self._study.finest_step
        widest = Fidelity(self._bound).nominal_step(self._dtype)
        # Rounding to steps of the RMSE's own size meets it, so floats never need finer ones.
        lowest = min(finest / 2, self._context.settings.rmse or finest) if self._dtype.kind == "f" else finest / 2
        return lowest, max(min(256 * self._study.extent, widest), finest)

    def _first_guess(self) -> float:
        return 3.5 * (self._context.settings.rmse or self._study.extent / 2000)

    def _estimated_measure(self, estimate: Estimate) -> float:
        return estimate.rmse / self._part_share if self._context.byte_budget is None else estimate.size + FRONT_BYTES

    def _aim(self, style: Style, programs: Programs) -> Style:
        """The style with the step that meets the target on the sample."""
        assert self._target is not None and style.fidelity.step

        def attempt(step: float) -> tuple[float, Style]:
            estimate = self._study.estimate(self._study.rehearse(_with_step(style, step)), programs)
            return self._estimated_measure(estimate), _with_step(style, step)

        target = self._target if self._context.byte_budget is None else max(self._target, 1.3 * FRONT_BYTES)
        slope = 1.0 if self._context.byte_budget is None else -0.6
        return land(attempt, target, style.fidelity.step, self._step_limits(), slope, tries=3, window=0.06)[1]

    def _first_styles(self) -> tuple[list[Style], Estimate]:
        context, study = self._context, self._study
        plain = Style(Fidelity(self._bound), context.settings.sea_level)
        programs = {guides: compile_heads(starting_network(SHAPES[2], guides)) for guides in self._guides}
        if self._target is not None:
            plain = self._aim(_with_step(plain, self._first_guess()), programs)
        fits = context.byte_budget is None or (plain.fidelity.step or 0) <= study.finest_step
        estimate = study.choose_methods(plain, programs, may_skip_model=fits and not self._custom)
        self._bits = estimate.bits
        styles = styles_for(plain, estimate.bits, study.finest_step, plain.fidelity.nominal_step(self._dtype))
        if self._target is not None:
            styles = [self._aim(style, programs) for style in styles[: CANDIDATES[context.settings.effort]]]
        return styles, estimate

    def _score(self, style: Style, networks: Networks, whole_sample: bool) -> float:
        """Bytes, with the RMSE's worth in bytes where the step is free to trade one for the other."""
        estimate = self._study.estimate(self._study.rehearse(style, whole_sample), programs_of(networks))
        size = estimate.size + sum(len(pack_network(tuned.stored)) for tuned in networks.values())
        return size if self._target is None else size * max(estimate.rmse, 1e-100) ** -_size_slope(self._bits)

    def _train(self, styles: list[Style], estimate: Estimate) -> tuple[Style, Networks]:
        context, effort = self._context, self._context.settings.effort
        size = min(estimate.size, context.byte_budget or estimate.size) / max(len(self._guides), 1)
        shapes, style = shapes_for(context, size)[: CANDIDATES[effort]], styles[0]
        networks = start = starting_networks(context, shapes[0], self._guides, size)
        worthwhile = self._custom or (size >= LEAST_TRAINED_BYTES and estimate.bits >= LEAST_TRAINED_BITS)
        if not (effort and worthwhile and any(map(any, self._study.traits))):
            return style, networks

        def tuned(style: Style, networks: Networks, steps: int) -> Networks:
            return tune(context, self._study.rehearse(style, whole_sample=True), networks, steps, size, style.dead_zone)

        networks = tuned(style, start, STEPS[1])
        if effort == 1:
            # A user who shapes the training gets its result.
            return style, min(
                networks, networks if self._custom else start, key=lambda networks: self._score(style, networks, False)
            )
        others = styles[1 : CANDIDATES[effort]]
        trials = [(style, networks), *((other, tuned(other, networks, STEPS[1])) for other in others)]
        style, networks = min(trials, key=lambda trial: self._score(trial[0], trial[1], True))

        def best(*candidates: Networks) -> Networks:
            return min(candidates, key=lambda networks: self._score(style, networks, True))

        starts = [networks, *(starting_networks(context, shape, self._guides, size) for shape in shapes[1:])]
        networks = best(networks, *(tuned(style, start, STEPS[2]) for start in starts))
        return style, best(networks, tuned(style, networks, STEPS[3])) if effort == 3 else networks

    def _plan(self, style: Style, networks: Networks, notes: Notes) -> Plan:
        raster, programs, order = self._raster, programs_of(networks), list(networks)
        # Seams pass through float64, which cannot hold every 64-bit integer.
        narrowing = 0.0 if self._dtype.name in ("int64", "uint64") else style.seam_narrowing
        seam_step = brief(style.fidelity.nominal_step(self._dtype) * narrowing, 2)
        groups = []
        traits: dict[int, Traits | None] = {}
        for group in plane_groups(raster):
            modelled = not raster.is_exact(group.start)
            traits |= {plane: self._study.traits_of(plane, at) for at, plane in enumerate(group) if modelled}
            planes = [
                Plane(network=order.index(guides_at(at)), guides=guides_at(at)) if modelled else Plane()
                for at in range(len(group))
            ]
            seamed = any(own and own.exact_bytes_per_cell is None for own in map(traits.get, group))
            groups.append(Group(planes=planes, seam_step=seam_step if seamed else 0.0))

        def encode(job: Job, tiling: Tiling) -> list[Record]:
            box, edges = tiling.coded_box(job.tile, job.group)
            walker, inside, records = Walker(box.shape), box.within(job.around), []
            for at, (plane, piece) in enumerate(zip(tiling.planes_of[job.group], job.pieces, strict=True)):
                own = traits.get(plane)
                records.append(
                    encode_plane(piece, inside, style, own, edges, seam_step, walker, programs.get(guides_at(at)))
                )
                walker.next_band()
            return records

        header = Header(raster=raster, groups=groups, model=style.model, tile=tile_shape(raster), notes=notes)
        return Plan(header, encode, [tuned.stored for tuned in networks.values()])

    def encode(self) -> Draft:
        context, budget = self._context, self._context.byte_budget
        styles, estimate = self._first_styles()
        style, networks = self._train(styles, estimate)
        notes = Notes(rounding=rounding_costs(self._study.rehearse(style), networks))
        if self._target is None:
            draft = Draft(context, self._plan(style, networks, notes))
        else:
            draft = self._land(style, networks, notes)
        if budget is not None and draft.size > budget:
            raise too_small(budget, draft.size, self._raster.raw_bytes)
        return draft

    def _land(self, style: Style, networks: Networks, notes: Notes) -> Draft:
        context, budget = self._context, self._context.byte_budget
        assert self._target is not None and style.fidelity.step

        @lru_cache(maxsize=1)
        def attempt(step: float) -> tuple[float, Draft]:
            finest = step <= self._step_limits()[0]
            draft = Draft(
                context, self._plan(Style(Fidelity(0.0)) if finest else _with_step(style, step), networks, notes)
            )
            return draft.errors.rmse * self._raster.parts**0.5 if budget is None else draft.size, draft

        slope = min(0.7 + 0.15 * self._bits, 1.0) if budget is None else _size_slope(self._bits)
        step = style.fidelity.step
        lowest_step = self._step_limits()[0]
        errors = attempt(step)[1].errors
        missed = self._study.extent <= self._study.finest_step  # The sampled bands were constant.
        self._study.widen(errors.low, errors.high, self._dtype)
        step = self._first_guess() if missed else step
        if step <= lowest_step and lowest_step != self._step_limits()[0]:
            attempt.cache_clear()  # This step no longer stands for a lossless file.
        return land(attempt, self._target, step, self._step_limits(), slope, tries=12)[1]


def encode_multiscale(context: Context) -> Draft:
    return _Planner(context).encode()
