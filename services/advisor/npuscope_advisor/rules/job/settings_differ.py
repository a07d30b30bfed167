"""Ranks whose environment or software differs from that of the others."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from npuscope.job_environment import PER_RANK_VARIABLES
from npuscope.store.run_data import RunData
from npuscope.tables.job import RANKS
from npuscope_advisor.framework.needs import ENVIRONMENT
from npuscope_advisor.framework.rule import Context, Example, Observation, Rule
from npuscope_advisor.views.settings import Settings

_VERSIONS = ("cann_version", "framework_version")


def check(context: Context) -> Iterator[Observation]:
    settings = {
        **context.run.derived(Settings).variables(),
        **{name: _ranks_by(context.run, name) for name in _VERSIONS},
    }
    differing = {name: found for name, found in settings.items() if len(found) > 1 and name not in PER_RANK_VARIABLES}
    odd_ranks: set[int] = set()
    examples = []
    for name, ranks_by_value in differing.items():
        (usual, _), *others = sorted(ranks_by_value.items(), key=lambda pair: (-len(pair[1]), pair[1][0]))
        for value, ranks in others:
            odd_ranks.update(ranks)
            examples.append(Example(name, f"{value!r} ≠ {usual!r}", rank=ranks[0]))
    yield Observation(
        sorted(odd_ranks), {}, words={"names": ", ".join(differing)}, examples=examples, is_prominent=True
    )


def _ranks_by(run: RunData, column: str) -> Mapping[str, Sequence[int]]:
    ranks: dict[str, list[int]] = defaultdict(list)
    for row in run.database_tables[RANKS].select(["rank", column]).drop_null().to_pylist():
        ranks[row[column]].append(row["rank"])
    return ranks


RULE = Rule(check, needs=(ENVIRONMENT,), ascend_only=True)
