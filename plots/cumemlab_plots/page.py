"""Arranges the judged results for the HTML template."""

from dataclasses import dataclass, field
from pathlib import Path

from .bundle import Bundle, Environment, Experiment, Json, environment_of, worst
from .figure import Drawing
from .files import write_html

MOST_FINDINGS = 50
VERDICT_LINES = 16


@dataclass
class ClaimRow:
    experiment: str
    claim: Json
    environments: dict[str, list[str]] = field(default_factory=dict)  # Labels by status.

    @property
    def status(self) -> str:
        return next(each for each in ("contradicted", "upheld", "untested") if each in self.environments)


def claim_rows(experiment: Experiment) -> list[ClaimRow]:
    rows: dict[str, ClaimRow] = {}
    for result in experiment.results:
        for claim in result["claims"]:
            row = rows.setdefault(claim["name"], ClaimRow(experiment.name, claim))
            if claim["against"] and not row.claim["against"]:
                row.claim = claim
            labels = row.environments.setdefault(claim["status"], [])
            if environment_of(result).label not in labels:
                labels.append(environment_of(result).label)
    return list(rows.values())


def reading_rows(experiment: Experiment) -> dict[str, dict[str, dict[tuple[str, str, str], list[str]]]]:
    """By case and reading, each distinct (observed, expected, verdict) with the environments that gave it."""
    cases: dict[str, dict[str, dict[tuple[str, str, str], list[str]]]] = {}
    for result in experiment.results:
        label = environment_of(result).label
        for each in result["readings"]:
            versions = cases.setdefault(each["case"], {}).setdefault(each["reading"], {})
            labels = versions.setdefault((each["observed"], each["expected"], each["verdict"]), [])
            if label not in labels:
                labels.append(label)
    return cases


def failures(bundle: Bundle) -> list[Json]:
    """What changed or could not be measured. A cause that covers whole cases is listed once."""
    found: dict[tuple[str, ...], Json] = {}
    for result in bundle.results:
        environment = environment_of(result)
        for each in result["readings"]:
            if each["verdict"] not in ("changed", "inconclusive", "error"):
                continue
            place = ["detail"] if each["whole_case"] else ["case", "reading", "observed"]
            key = (environment.id, result["experiment"], *(each[name] for name in place))
            repeat = result["cases"].get(each["case"], result)["repeat"]
            entry = {**each, "experiment": result["experiment"], "where": environment.label, "repeat": repeat}
            found.setdefault(key, {**entry, "runs": {}})["runs"].update(dict.fromkeys(result["runs"]))
    return list(found.values())


def matrix(bundle: Bundle) -> dict[tuple[str, Environment], str]:
    verdicts: dict[tuple[str, Environment], list[str]] = {}
    for result in bundle.results:
        verdicts.setdefault((result["experiment"], environment_of(result)), []).append(result["verdict"])
    return {key: worst(each) for key, each in verdicts.items()}


def runs_by_environment(bundle: Bundle) -> dict[Environment, list[str]]:
    """Empty if all the results are from one run, which then needs no name."""
    runs: dict[Environment, set[str]] = {}
    for result in bundle.results:
        runs.setdefault(environment_of(result), set()).update(result["runs"])
    return {key: sorted(names) for key, names in runs.items()} if len(set().union(*runs.values())) > 1 else {}


def findings_that_fit(verdict: Json) -> int:
    """On one screen beside the rest of the verdict. A regression also needs room for its command."""
    room = VERDICT_LINES - len(verdict["by_driver"]) - min(len(verdict["unmeasured"]), 3)
    for count, each in enumerate(verdict["findings"]):
        room -= 3 if each["bug_command"] or each["replay_command"] else 2
        if room < 0:
            return max(count, 1)
    return len(verdict["findings"])


def write_page(bundle: Bundle, drawings: dict[str, Drawing], path: Path) -> None:
    claims = {each.name: claim_rows(each) for each in bundle.experiments}
    series = bundle.comparison["series"]
    write_html(
        path,
        "index.html",
        bundle=bundle,
        drawings=drawings,
        environments={environment_of(result): result for result in bundle.results},
        dates=sorted({result["recorded_at"][:10] for result in bundle.results}),
        notes=sorted({note for result in bundle.results for note in result["notes"]}),
        failures=failures(bundle),
        compared=[each for each in series if len(each["environments"]) > 1],
        claims=claims,
        contradicted=[row for rows in claims.values() for row in rows if row.status == "contradicted"],
        matrix=matrix(bundle),
        runs=runs_by_environment(bundle),
        readings={each.name: reading_rows(each) for each in bundle.experiments},
        verdict=bundle.comparison["verdict"],
        shown=findings_that_fit(bundle.comparison["verdict"]),
        most=MOST_FINDINGS,
        worst=worst,
        words={each.name: each.words for each in bundle.experiments},
    )
