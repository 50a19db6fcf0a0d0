"""Going on by SVD with the subsets that are too nearly singular to factorise."""

from functools import cached_property, partial

import numpy as np

from sdsel.core.batches import Batch
from sdsel.core.limits import blocks
from sdsel.core.types import Array
from sdsel.engines.engine import Predictions, Status
from sdsel.engines.linear.arrays import WORK_CELLS
from sdsel.engines.linear.pseudo_inverse import Neighbourhood, PseudoInverse, Solutions
from sdsel.engines.linear.request import SQUARES, Request
from sdsel.engines.linear.split_model import LinearModel, over_subsets

#: Beyond these, the work arrays would outgrow the memory budget.
_MOST_COLUMNS, _MOST_OUTPUTS = 2500, 100
#: The SVD of a parent pays from this many subsets on.
_FEW_SUBSETS = 4
#: Up to this size, factorising every subset is quicker than an SVD.
_FEW_COLUMNS = 32
#: A wider problem is built when it is needed, since every split would keep a copy.
_MOST_KEPT_CELLS = 2**20


class TruncatingModel(LinearModel):
    """A model with one covariance, which an SVD solves where factorising cannot."""

    def pseudo_inverse(self) -> PseudoInverse:
        """Return the problem that the estimator solves."""
        raise NotImplementedError

    def has_pseudo_inverse(self) -> bool:
        """Tell whether that problem can stand in for the estimator."""
        return self.model.skips_dependent

    def scaled_validation(self) -> Array:
        """Return the rows to predict, in the units of that problem."""
        return self.validation()

    def solution_status(self, solutions: Solutions, grams: Array) -> Array:
        """Say for each subset whether the estimator would have these coefficients."""
        return np.asarray(solutions.ranks == 0)

    def factorises_afresh(self, size: int) -> bool:
        return size <= _FEW_COLUMNS or not self._takes(size)

    def solve(self, batch: Batch, request: Request) -> Predictions:
        out = super().solve(batch, request)
        is_wanted = out.status.any() and request.response != SQUARES
        if is_wanted and self._takes(batch.sizes().max()):
            self.solve_by_svd(batch, request.part(0), out)
        return out

    def _takes(self, size: int) -> bool:
        few = size <= _MOST_COLUMNS and len(self.model.intercepts) <= _MOST_OUTPUTS
        return few and self.has_pseudo_inverse()

    def solve_by_svd(self, batch: Batch, request: Request, out: Predictions) -> None:
        """Answer for as many as possible of the subsets that were to be refitted."""
        table, varies = batch.table(), self.model.variances[0] > 0
        usable = over_subsets(np.minimum, varies, table, padding=True)
        which = np.flatnonzero((out.status == Status.REFIT) & usable)
        if not len(which):
            return
        members = table[which]
        problem = self._problem.compressed(np.unique(members[members >= 0]))
        write = partial(self._write, problem, self._columns, request, out)
        if self._residuals and self._problem.rows.size > _MOST_KEPT_CELLS:
            for cached in "_problem", "_columns":
                vars(self).pop(cached, None)
        parent, added, removed = batch.changes()
        changed = added if added.size else removed
        single = which[(changed[which] >= 0).sum(axis=1) == 1]
        if len(parent) > 1 and len(single) >= _FEW_SUBSETS:
            near = Neighbourhood(problem, parent, adding=bool(added.size))
            columns = changed.max(axis=1)
            cells_each = len(self.model.intercepts) * (len(parent) + request.n_rows)
            most = WORK_CELLS // cells_each
            parts = blocks(len(single), min(most // 2, max(len(parent), 128)))
            request.scheduler.map(
                lambda part: write(single[part], near.solve(columns[single[part]])),
                parts,
            )
        request.scheduler.map(
            lambda index: write(np.array([index]), problem.solve(batch.subset(index))),
            which[out.status[which] == Status.REFIT].tolist(),
        )

    @cached_property
    def _problem(self) -> PseudoInverse:
        return self.pseudo_inverse()

    @cached_property
    def _columns(self) -> Array:
        return self.scaled_validation().T.copy()

    def _write(
        self,
        problem: PseudoInverse,
        validation: Array,
        request: Request,
        out: Predictions,
        which: Array,
        solutions: Solutions,
    ) -> None:
        """Turn some subsets' coefficients into their response."""
        from sdsel.engines.linear.predict import report

        columns, coefficients, _ = solutions
        count, n_outputs, _ = coefficients.shape
        model = self.model
        grams = coefficients @ problem.targets[:, columns].T
        out.status[which] = self.solution_status(solutions, grams)
        outputs = coefficients.reshape(-1, len(columns)) @ validation[columns]
        outputs = outputs.reshape(count, n_outputs, -1)
        constants = model.intercepts + model.bias * np.einsum("ikk->ik", grams)
        outputs += constants[..., None]
        report(model, outputs, which, request, out.values)
