"""Everything that follows from the settings and the entries: posterior, next level and result.

The engine is a cache. It can be dropped at any moment and rebuilt from the entries, which is how a
search undoes a reading and survives an interrupt. Only a model with known noise computes anything
while readings are added, so no other model can keep a journal from loading.
"""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple, cast

import numpy as np

from .._checks import Level
from .._config import Settings, StoppingRule
from .._domain.axis import Axis
from .._domain.domain import Domain
from .._models import create_model
from .._models.base import Posterior
from .._observations import Observations
from .._reading import AnnotatedEntry, Entry
from .._result import Result
from .blocks import Block, BlockScheduler
from .early_exit import EarlyExit
from .estimate import compute_default_tolerance, compute_tolerance
from .evidence import ChannelEvidence
from .expansion import Expansion
from .faults import Fault, FaultMonitor
from .limits import Limits
from .offset_correction import OffsetCorrection
from .parameters import PARAMETERS
from .report import build_result
from .selection import Evaluation, Selector
from .stopping import CONVERGED, INCONSISTENT, RUNNING, StoppingDecision, evaluate_stopping

# Masses underflow by design, and the elementwise rules also evaluate branches that they discard.
ignore_float_errors = np.errstate(all="ignore")


class Progress(NamedTuple):
    """The larger of two is further from done."""

    is_running: bool
    excess_ratio: float  # the interval's half-length over the tolerance
    length: float
    median: float


class Engine:
    def __init__(
        self,
        settings: Settings,
        axis: Axis,
        rule: StoppingRule,
        entries: Sequence[Entry] = (),
        *,
        tests_direction: bool = True,
    ) -> None:
        # That test reads the far end of the range, which `start` exists to avoid.
        self._tests_direction = tests_direction and settings.start is None
        self._settings, self._oriented, self._axis = settings, settings.to_increasing(), axis
        self._is_mirrored = settings.increasing is False
        self._model = ignore_float_errors(create_model)(self._oriented, axis.prior)
        self._observations = Observations()
        self.reading_count = self._extra_trial_count = self._consecutive_skip_count = 0
        self._skipped: list[float] = []
        self._offset_correction: OffsetCorrection | None = None
        # Readings from these points outwards are the outermost ones near an end.
        self._inner_start = axis.support[0] + axis.boundary_width
        self._inner_end = axis.support[1] - axis.boundary_width
        self._boundary_indices: list[int] = []
        self._monitor = FaultMonitor(self._oriented, self._observations)
        self.set_rule(rule)
        self.extend(entries)

    @property
    def remaining_budget(self) -> float:
        return self._max_reading_count - self.reading_count

    @property
    def skip_count(self) -> int:
        return len(self._skipped)

    def set_rule(self, rule: StoppingRule) -> None:
        settings, axis = self._settings, self._axis
        self._rule, self._domain = rule, Domain(axis)
        self._max_reading_count = inf if rule.max_readings is None else rule.max_readings
        self._limits = None if rule.limits is None else Limits(axis, rule)
        self._selector = Selector(self._domain, rule, self._limits, settings.target is not None)
        self._end_tolerances = [
            max(compute_tolerance(self._domain, rule, end), axis.end_slack) for end in axis.support
        ]
        self._early_exit = EarlyExit(self._domain, rule)
        self._expansion = None
        if settings.start is not None:
            self._expansion = Expansion(self._oriented, self._domain, self._observations)
        for point in self._skipped:
            self._exclude(point)
        self._clear_caches()

    def _clear_caches(self) -> None:
        self._evaluation: Evaluation | None = None
        self._outcome: tuple[StoppingDecision, Fault | None] | None = None
        self._blocks: BlockScheduler | None = None
        if self._model.supports_blocks:
            self._blocks = BlockScheduler(self._observations, self._evaluate, self._selector)
        self._may_exit_early: bool | None = None
        self._has_exited_early = False

    # Taking entries in

    def add(self, point: float, entry: Entry) -> None:
        """Add one reading. After `ImpossibleReading` the engine must be dropped."""
        _, z, trials = entry
        answer = self._settings.orient(z, trials) if self._is_mirrored else z
        self._observations.rows.fromlist([point, answer, trials])
        self._model.update(self._observations)
        self.reading_count = count = self.reading_count + 1
        self._evaluation = self._outcome = None
        self._has_exited_early, self._consecutive_skip_count = False, 0
        if not self._inner_start < point < self._inner_end:
            self._add_boundary_reading(count - 1, point)
        if trials > 1:
            self._extra_trial_count += trials - 1
            self._may_exit_early = None
        if count == self._monitor.next_checkpoint:
            self._pass_checkpoint()
        if type(entry) is AnnotatedEntry:
            self._annotate(count - 1, entry)

    def _annotate(self, index: int, entry: AnnotatedEntry) -> None:
        """Take what else is known of the reading at `index`."""
        if entry.concurrency:
            self._monitor.add_concurrent_reading(index, entry.concurrency)
        if entry.asked is not None:
            axis = self._axis
            self._offset_correction = self._offset_correction or OffsetCorrection(
                axis.end - axis.start
            )
            asked, applied = axis.get_point(entry.asked), axis.get_point(entry[0])
            self._offset_correction.add_read_back(index + 1, asked, applied)

    def _skip(self, point: float) -> None:
        self._skipped.append(point)
        self._consecutive_skip_count += 1
        self._exclude(point)
        self._clear_caches()

    def extend(self, entries: Sequence[Entry]) -> None:
        """Add readings and skips, with the same outcome as one by one."""
        if not entries:
            return
        readings, first = [entry for entry in entries if entry[2]], self.reading_count
        for level in [entry[0] for entry in entries if not entry[2]]:
            self._skip(self._axis.get_point(level))
        if not readings:
            return
        self._consecutive_skip_count = next(i for i, e in enumerate(reversed(entries)) if e[2])
        points = self._axis.get_points([entry[0] for entry in readings])
        z, trials = (np.array([entry[field] for entry in readings], float) for field in (1, 2))
        answers = self._settings.orient(z, trials)
        while (start := self.reading_count - first) < len(readings):
            part = slice(start, self._monitor.next_checkpoint - first)
            self._observations.extend(points[part], answers[part], trials[part])
            self._model.update(self._observations)
            self.reading_count = len(self._observations)
            if self.reading_count == self._monitor.next_checkpoint:
                self._pass_checkpoint()
        self._extra_trial_count += sum(entry[2] for entry in readings) - len(readings)
        is_near_end = (points <= self._inner_start) | (self._inner_end <= points)
        for index in is_near_end.nonzero()[0].tolist():
            self._add_boundary_reading(first + index, points.item(index))
        for index, entry in enumerate(readings, first):
            if type(entry) is AnnotatedEntry:
                self._annotate(index, entry)
        self._clear_caches()

    def _add_boundary_reading(self, index: int, point: float) -> None:
        start, end = self._axis.support
        if point <= self._inner_start:
            self._inner_start = max(point, start)
        elif point >= self._inner_end:
            self._inner_end = min(point, end)
        else:
            return
        self._boundary_indices.append(index)
        self._may_exit_early = None

    def _pass_checkpoint(self) -> None:
        self._monitor.pass_checkpoint(needs_test=not self._can_skip_diagnostics())
        self._may_exit_early = None

    def _exclude(self, point: float) -> None:
        domain = self._domain
        radius = compute_tolerance(domain, self._rule, point) or compute_default_tolerance(
            domain, point
        )
        domain.exclude(point, radius)
        self._max_reading_count -= 1

    # The posterior

    def compute_posterior(self) -> Posterior:
        return self._evaluate(self.reading_count).posterior

    def _evaluate(self, count: int) -> Evaluation:
        """Return the evaluation of the first `count` readings."""
        if count < self.reading_count:
            return self._compute_evaluation(self._observations.get_prefix(count))
        if self._evaluation is None:
            # A block outlives the next readings, so it needs its own copy of the earlier ones.
            observations = (
                self._observations.get_prefix(count) if self._blocks else self._observations
            )
            self._evaluation = self._compute_evaluation(observations)
        return self._evaluation

    @ignore_float_errors
    def _compute_evaluation(self, observations: Observations) -> Evaluation:
        self._model.update(observations)
        posterior = self._model.compute_posterior()
        evidence = self._build_evidence(observations, posterior)
        is_spent = len(observations) >= self._max_reading_count
        rules = self._domain, self._rule, self._limits
        decision = evaluate_stopping(
            posterior, evidence, *rules, is_spent, tests_direction=self._tests_direction
        )
        if decision.status == CONVERGED and self._blocks and not is_spent:
            # A few repeats can make a response look sharp, and where moves cost, more are cheap.
            radius = 0.5 * decision.estimate.tolerance
            if (point := self._selector.find_unfinished_stay(radius, observations)) is not None:
                decision = decision.defer(point)
        return Evaluation(observations, posterior, evidence, decision)

    def _build_evidence(self, observations: Observations, posterior: Posterior) -> ChannelEvidence:
        boundaries = self._boundary_indices, self._end_tolerances
        return ChannelEvidence(self._oriented, self._domain, observations, posterior, *boundaries)

    def _find_open_block(self) -> Block | None:
        return self._blocks.find_open_block(self.reading_count) if self._blocks else None

    # When to stop

    def is_done(self) -> bool:
        if self.reading_count >= self._max_reading_count:
            return True
        if self._can_exit_early() or not (self.reading_count or self._skipped):
            return False
        if (block := self._find_open_block()) and self._keeps_running(block):
            return False
        return bool(self._decide()[0].status != RUNNING)

    def is_inconsistent(self) -> bool:
        return self.is_done() and self._decide()[0].status == INCONSISTENT

    @ignore_float_errors
    def compute_progress(self, count: int | None = None) -> Progress:
        """Return the progress after `count` readings, or as of the next level's posterior."""
        if count is not None:
            evaluation = self._evaluate(count)
        elif self._can_exit_early():
            posterior = self._model.compute_posterior()
            length = posterior.compute_min_interval_length(self._rule.confidence)
            return Progress(True, inf, length, posterior.select_point(0.0))
        elif self._blocks:
            evaluation = self._blocks.find_block(self.reading_count).evaluation
        else:
            evaluation = self._evaluate(self.reading_count)
        status, estimate = evaluation.decision[:2]
        length = estimate.upper - estimate.lower
        return Progress(status == RUNNING, estimate.excess_ratio, length, estimate.median)

    def _keeps_running(self, block: Block) -> bool:
        """Return whether the block's own posterior, with the latest diagnostics, says to go on."""
        decision = block.evaluation.decision
        if decision.status != RUNNING or self._monitor.is_suspect():
            with np.errstate(all="ignore"):
                decision, _ = self._monitor.revise_decision(
                    block.evaluation, test_shift=True, is_budget_spent=False
                )
        return bool(decision.status == RUNNING)

    def _can_exit_early(self) -> bool:
        if self._may_exit_early is None:
            self._may_exit_early = not self._settings.learns and not self._has_pending_test()
        if self._may_exit_early and not self._has_exited_early:
            posterior = self._model.compute_posterior()
            self._has_exited_early = self._early_exit.can_skip_stopping_check(posterior)
        return self._has_exited_early

    @ignore_float_errors
    def _has_pending_test(self) -> bool:
        posterior = self._model.compute_posterior()
        log_ratios = self._build_evidence(self._observations, posterior).boundary_log_ratios
        return bool(
            self._skipped
            or self._limits
            or self._monitor.is_suspect()
            or (self._extra_trial_count and not self._can_skip_diagnostics())
            or posterior.find_rejected_option()
            or max(log_ratios) >= PARAMETERS.alarm_log_ratio
        )

    def _can_skip_diagnostics(self) -> bool:
        if self._settings.learns:
            return isinstance(self._model, Posterior) and self._model.selects_own_tests
        return self._model.compute_posterior().compute_lack_of_fit() <= PARAMETERS.lack_of_fit_score

    @ignore_float_errors
    def _decide(self) -> tuple[StoppingDecision, Fault | None]:
        """Return the stopping decision on all readings, after the diagnostics."""
        if self._outcome is None:
            evaluation, is_suspect = self._evaluate(self.reading_count), self._monitor.is_suspect()
            test_shift = is_suspect or evaluation.decision.status != RUNNING
            # Counts can show a reversal at any reading.
            is_due = self.reading_count and (test_shift or self._extra_trial_count)
            self._outcome = evaluation.decision, None
            if is_suspect or (is_due and not self._can_skip_diagnostics()):
                self._outcome = self._monitor.revise_decision(
                    evaluation, test_shift=test_shift, is_budget_spent=self.remaining_budget <= 0
                )
        return self._outcome

    # Where to measure

    def select_level(self) -> Level:
        if (self._has_exited_early or self._can_exit_early()) and not (
            self._offset_correction or self._rule.move_cost
        ):
            posterior, axis = self._model.compute_posterior(), self._axis
            point = posterior.select_point(0.0)
            if axis.levels is not None:
                index, below, above = axis.find_gap(point)
                if below < point < above:
                    point = posterior.select_best((below, above), 0.0)
            if self._expansion:
                return self._to_levels([point])[0]
            if axis.levels is None:
                return point if axis.is_identity else axis.to_value(point)
            return axis.get_level(index + (point == above))
        return self.select_levels(1, ())[0]

    @ignore_float_errors
    def select_levels(self, count: int, pending: Sequence[float]) -> list[Level]:
        index, correction = self.reading_count, self._offset_correction
        if self._consecutive_skip_count > 1:
            skip_count = len(self._skipped) + len(pending)
            points = self._selector.select_after_skips(self.compute_posterior(), count, skip_count)
        elif count == 1 and not pending and self._blocks:
            points = [self._blocks.select_point(index)]
            if correction and self._rule.move_cost and self._find_open_block():
                # The block is one stay, wherever its latest reading was read back.
                points = [self._domain.find_nearest(self._observations.rows[-3])]
        else:
            block = self._find_open_block()
            evaluation = block.evaluation if block else self._evaluate(index)
            offset = correction.estimate_offset(index) if correction else 0.0
            applied = [point + offset for point in pending]
            points = self._selector.select_points(evaluation, count, index, applied)
        return self._to_levels(points)

    def _to_levels(self, points: list[float]) -> list[Level]:
        count, correction = self.reading_count, self._offset_correction
        if self._expansion:
            if not (count or self._skipped):  # A logarithm would round it.
                return [cast("Level", self._axis.start_level)] * len(points)
            asked_range = correction.estimate_reached_range(count) if correction else (inf, -inf)
            points = self._expansion.limit_points(points, asked_range)
        if correction:
            points = correction.correct_points(points, count, self._domain, self._rule.move_cost)
        return [self._axis.find_nearest_level(point) for point in points]

    # What was found

    @ignore_float_errors
    def predict(self, value: float) -> float:
        if self._axis.logarithmic and value <= 0:
            raise ValueError(f"x must be positive on a log scale, got {value}")
        answer = self.compute_posterior().predict(self._axis.to_point(value))
        return float(self._settings.orient(answer, 1.0))

    @ignore_float_errors
    def build_result(self) -> Result:
        decision, fault = self._decide()
        if decision.status != RUNNING and not self.is_done():  # A block is always completed.
            decision, fault = decision.defer(), None
        evaluation = self._evaluate(self.reading_count)._replace(decision=decision)
        trial_count = self.reading_count + self._extra_trial_count
        return build_result(
            self._settings, self._axis, self._rule, evaluation, fault, self._skipped, trial_count
        )
