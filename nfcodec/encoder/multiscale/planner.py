"""Plans a multiscale file: analyse a sample, choose a quantizer, tune the networks, and meet the target."""

from functools import lru_cache

from nfcodec.encoder.job import EncodingJob
from nfcodec.encoder.multiscale.plan import MultiscalePlan
from nfcodec.encoder.multiscale.plane_encoder import PlaneStats
from nfcodec.encoder.multiscale.quantizer_config import ErrorTarget, QuantizerConfig, configs_for
from nfcodec.encoder.multiscale.sample_analysis import Estimate, SampleAnalysis, ValueRange
from nfcodec.encoder.multiscale.starting_weights import SHAPES, starting_network
from nfcodec.encoder.multiscale.step_search import find_step
from nfcodec.encoder.multiscale.trials import HeadsByKind, is_chained
from nfcodec.encoder.multiscale.tuning import Networks, heads_of, rounding_costs, shapes_for, starting_networks, tune
from nfcodec.errors import too_small
from nfcodec.format.header import Group, Header, Notes, Plane, round_to_digits
from nfcodec.format.multiscale.heads import pack_heads
from nfcodec.format.network.weights import pack_network

# For each effort.
SAMPLE_CELLS = (0, 2_400_000, 4_000_000, 6_000_000)
TRAINING_STEPS = (0, 1200, 3000, 10000)
CANDIDATES = (1, 1, 2, 4)  # Of quantizers, and of network shapes.
# Below either, the corrections teach too little, and training only roughens the surface.
MIN_TRAINED_BYTES = 1000
MIN_TRAINED_BITS = 0.03
FRONT_BYTES = 1500  # A guess, until the first pass.
STEP_PER_RMSE = 3.5  # Evenly spread errors give the root of 12.
COMPLEX_PART_SHARE = 0.7071  # The two parts of a complex cell share its error.
LOSSLESS = QuantizerConfig(ErrorTarget(0.0))


def _size_slope(bits: float) -> float:
    """Of the size against the step, in logarithms, as elevation models typically show it at this rate."""
    return -1 / (0.75 + 0.62 * bits)


class _Planner:
    def __init__(self, job: EncodingJob) -> None:
        options = job.options
        self._job = job
        self._dtype = job.raster.plane_type(0)
        self._analysis = SampleAnalysis(job.source, SAMPLE_CELLS[options["effort"]], job.threads)
        groups = self._analysis.layout.modelled_groups
        self._kinds = {is_chained(position, len(group)) for group in groups for position in (0, len(group) - 1)}
        self._long_chains = self._kinds == {True}
        # A user who shapes the training gets its result, whether or not it pays.
        self._custom_training = any(
            options.get(name) is not None for name in ("steps", "width", "layers", "activation")
        )
        self._bits = 0.0  # For each cell, as first estimated. All candidates are judged at this one rate.
        self._part_share = 1.0 if job.raster.parts == 1 else COMPLEX_PART_SHARE
        exact = options["rmse"] == 0 or options["max_error"] == 0 or not groups
        # The RMSE or the size that the step has to be searched for.
        self._goal = None if exact else job.byte_budget or options["rmse"]
        self._bound = 0.0 if exact or self._goal is None else None
        if options["max_error"] and not exact:
            self._bound = options["max_error"] * self._part_share

    def _step_limits(self, values: ValueRange) -> tuple[float, float]:
        """From one that is lossless to one that leaves no corrections."""
        lowest = values.finest_step / 2
        if self._dtype.kind == "f":
            # Rounding to steps of the RMSE's own size meets it, so floats never need finer ones.
            lowest = min(lowest, self._job.options["rmse"] or lowest)
        widest = ErrorTarget(self._bound).nominal_step(self._dtype)
        return lowest, max(min(256 * values.extent, widest), values.finest_step)

    def _first_step(self, values: ValueRange) -> float:
        return STEP_PER_RMSE * (self._job.options["rmse"] or values.extent / 2000)

    def _meet_goal_on_sample(self, config: QuantizerConfig, heads: HeadsByKind) -> QuantizerConfig:
        assert self._goal is not None and config.target.step
        for_size = self._job.byte_budget is not None

        def attempt(step: float) -> tuple[float, QuantizerConfig]:
            estimate = self._analysis.estimate(config.with_step(step), heads)
            return estimate.size + FRONT_BYTES if for_size else estimate.rmse / self._part_share, config.with_step(step)

        goal = max(self._goal, 1.3 * FRONT_BYTES) if for_size else self._goal
        limits = self._step_limits(self._analysis.value_range)
        return find_step(attempt, goal, config.target.step, limits, -0.6 if for_size else 1.0, tries=3, window=0.06)

    def _candidate_configs(self) -> tuple[list[QuantizerConfig], Estimate]:
        options = self._job.options
        values = self._analysis.value_range
        plain = QuantizerConfig(ErrorTarget(self._bound), options["sea_level"])
        heads = {chained: pack_heads(starting_network(SHAPES[2], chained), fixed_point=True) for chained in self._kinds}
        if self._goal is not None:
            plain = self._meet_goal_on_sample(plain.with_step(self._first_step(values)), heads)
        exact_would_fit = self._job.byte_budget is None or (plain.target.step or 0) <= values.finest_step
        estimate = self._analysis.choose_methods(plain, heads, exact_would_fit and not self._custom_training)
        self._bits = estimate.bits
        step = plain.target.nominal_step(self._dtype)
        configs = configs_for(plain, estimate.bits, values.finest_step, values.extent, step, self._long_chains)
        if self._goal is not None:
            configs = [self._meet_goal_on_sample(config, heads) for config in configs[: CANDIDATES[options["effort"]]]]
        return configs, estimate

    def _score(self, config: QuantizerConfig, networks: Networks, whole_sample: bool) -> float:
        """Bytes, with the RMSE's worth in bytes where the step is free to trade one for the other."""
        estimate = self._analysis.estimate(config, heads_of(networks), whole_sample)
        size = estimate.size + sum(len(pack_network(tuned.stored)) for tuned in networks.values())
        return size if self._goal is None else size * max(estimate.rmse, 1e-100) ** -_size_slope(self._bits)

    def _train(self, configs: list[QuantizerConfig], estimate: Estimate) -> tuple[QuantizerConfig, Networks]:
        job = self._job
        effort = job.options["effort"]
        size = min(estimate.size, job.byte_budget or estimate.size) / max(len(self._kinds), 1)
        shapes = shapes_for(job.options, size)[: CANDIDATES[effort]]
        config = configs[0]
        untrained = starting_networks(job, shapes[0], self._kinds, size)
        worthwhile = self._custom_training or (size >= MIN_TRAINED_BYTES and estimate.bits >= MIN_TRAINED_BITS)
        if not (effort and worthwhile and self._analysis.any_modelled):
            return config, untrained

        def tuned(config: QuantizerConfig, networks: Networks, effort: int) -> Networks:
            trials = self._analysis.trial_encoders(config, whole_sample=True)
            return tune(job, trials, networks, TRAINING_STEPS[effort], size, config)

        def best(*candidates: Networks) -> Networks:
            return min(candidates, key=lambda networks: self._score(config, networks, whole_sample=effort > 1))

        networks = tuned(config, untrained, 1)
        if effort == 1:
            return config, networks if self._custom_training else best(networks, untrained)
        pairs = [(config, networks), *((other, tuned(other, networks, 1)) for other in configs[1 : CANDIDATES[effort]])]
        config, networks = min(pairs, key=lambda pair: self._score(pair[0], pair[1], whole_sample=True))
        starts = [networks, *(starting_networks(job, shape, self._kinds, size) for shape in shapes[1:])]
        networks = best(networks, *(tuned(config, start, 2) for start in starts))
        return config, best(networks, tuned(config, networks, 3)) if effort == 3 else networks

    def _plan(self, config: QuantizerConfig, networks: Networks, notes: Notes) -> MultiscalePlan:
        raster = self._job.raster
        layout = self._analysis.layout
        # Seams pass through float64, which cannot hold every 64-bit integer.
        narrowing = 0.0 if self._dtype.name in ("int64", "uint64") else config.seam_narrowing
        seam_step = round_to_digits(config.target.nominal_step(self._dtype) * narrowing, 2)
        groups = []
        plane_stats: list[PlaneStats | None] = []
        for members in layout.groups:
            if raster.is_exact(members.start):
                groups.append(Group([Plane() for _ in members], 0.0))
                plane_stats += [None] * len(members)
                continue
            group_stats = [self._analysis.stats_of(plane, position) for position, plane in enumerate(members)]
            kinds = [is_chained(position, len(members)) for position in range(len(members))]
            planes = [Plane(list(networks).index(chained), chained=chained) for chained in kinds]
            seamed = any(stats and stats.exact_bytes_per_cell is None for stats in group_stats)
            groups.append(Group(planes, seam_step if seamed else 0.0))
            plane_stats += group_stats
        header = Header(
            raster=raster,
            groups=groups,
            model=config.model,
            tile=layout.tile,
            notes=notes,
            transposed=layout.transposed,
        )
        stored = [tuned.stored for tuned in networks.values()]
        return MultiscalePlan(header, stored, b"", config, plane_stats, overviews=self._job.overview_rasters())

    def _meet_goal(self, config: QuantizerConfig, networks: Networks, notes: Notes) -> MultiscalePlan:
        """Search for the step with passes over the whole raster."""
        assert self._goal is not None and config.target.step
        job = self._job
        for_size = job.byte_budget is not None

        @lru_cache(maxsize=1)
        def plan_for(step: float | None) -> MultiscalePlan:
            return self._plan(LOSSLESS if step is None else config.with_step(step), networks, notes)

        def attempt(step: float) -> tuple[float, MultiscalePlan]:
            plan = plan_for(step if step > limits[0] else None)
            encoded = job.encode(plan)
            return encoded.size if for_size else encoded.errors.rmse * job.raster.parts**0.5, plan

        sampled = self._analysis.value_range
        limits = self._step_limits(sampled)
        whole = self._analysis.whole_range(job.encode(attempt(config.target.step)[1]).errors)
        limits = self._step_limits(whole)
        sampled_bands_were_constant = sampled.extent <= sampled.finest_step
        step = self._first_step(whole) if sampled_bands_were_constant else config.target.step
        slope = _size_slope(self._bits) if for_size else min(0.7 + 0.15 * self._bits, 1.0)
        return find_step(attempt, self._goal, step, limits, slope, tries=12)

    def plan(self) -> MultiscalePlan:
        job = self._job
        config, networks = self._train(*self._candidate_configs())
        notes = job.notes(rounding=rounding_costs(self._analysis.glimpse(config), networks))
        plan = self._plan(config, networks, notes) if self._goal is None else self._meet_goal(config, networks, notes)
        if job.byte_budget is not None and (size := job.encode(plan).size) > job.byte_budget:
            raise too_small(job.byte_budget, size, job.raster.raw_bytes)
        return plan


def plan_multiscale(job: EncodingJob) -> MultiscalePlan:
    return _Planner(job).plan()
