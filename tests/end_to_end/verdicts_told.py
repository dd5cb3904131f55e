"""Reads a verdict, after checking what must hold for every one."""

import pytest

MS = 1_000_000


def judge(job, options=""):
    verdict = job.stragglers(options)
    caused = sum(rank["caused_ns"] for rank in verdict["ranks"])
    assert caused + verdict["unexplained_ns"] == verdict["wait_ns"]
    assert verdict["wait_ns"] == sum(rank["wait_ns"] for rank in verdict["ranks"])
    factors = verdict["efficiency"]
    product = factors["load_balance"] * factors["serialisation"] * factors["transfer"]
    assert factors["parallel"] == pytest.approx(product, abs=2e-4)
    return verdict


def told(verdict, *keys):
    return [tuple(finding[key] for key in keys) for finding in verdict["findings"]]
