"""The families with a shared dispersion: sweeps, a whole fit, and densities, which integrate latent counts out."""

from typing import Any

import numpy as np

import dpfast

GROUPS, TAXA = 3, 60


def simulated(family: str, rows: int) -> tuple[Any, dpfast.families.Family]:
    rng, groups = np.random.default_rng(0), np.arange(rows) % GROUPS
    if family == "NegativeBinomial":
        exposure = rng.lognormal(size=rows)
        counts = rng.negative_binomial(10, 10 / (10 + 2 * 20.0**groups * exposure))
        return np.rec.fromarrays([counts, exposure], names="y,t"), dpfast.NegativeBinomial("t")
    if family == "BetaBinomial":
        shares, depth = 0.08 + 0.2 * groups, rng.poisson(2000, rows)
        counts = rng.binomial(depth, rng.beta(200 * shares, 200 * (1 - shares)))
        return np.rec.fromarrays([counts, depth], names="y,n"), dpfast.BetaBinomial("n")
    if family == "DirichletMultinomial":
        gammas = rng.gamma(50 * rng.dirichlet(np.full(TAXA, 0.5), GROUPS)[groups])
        return rng.multinomial(10_000, gammas / gammas.sum(axis=1, keepdims=True)), dpfast.DirichletMultinomial()
    return rng.vonmises(2.0 * groups, 12), dpfast.VonMises()


class Dispersed:
    params = (["NegativeBinomial", "BetaBinomial", "DirichletMultinomial", "VonMises"], [200, 20_000])
    param_names = ("family", "rows")
    timeout = 300

    def setup(self, family: str, rows: int) -> None:
        self.data, self.family = simulated(family, rows)
        moves, groups = [dpfast.moves.Gibbs(lazy=False)], np.arange(rows) % GROUPS
        self.chain = dpfast.Chain(self.data, self.family, moves=moves, init=groups, rng=0)
        self.posterior = self._fit(self.data[:200])

    def time_plain_sweeps(self, family: str, rows: int) -> None:
        """Twenty thousand visits, each with new latent values."""
        self.chain.step(20_000 // rows)

    def time_fit(self, family: str, rows: int) -> None:
        self._fit(self.data)

    def time_log_density(self, family: str, rows: int) -> None:
        self.posterior.log_density(self.data[:1000])

    def _fit(self, data: Any) -> dpfast.Posterior:
        return dpfast.sample(data, self.family, draws=100, chains=1, threads=1, progress=False, rng=0)
