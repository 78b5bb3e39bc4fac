"""Says which model and which games a result is about."""

from typing import Any

from probing.report.curves import curves


def describe_model(result: dict[str, Any]) -> str:
    extra = ", trained on legal_moves targets" if result["trained_on"] == "legal_moves" else ""
    return f"{result['architecture']} at step {result['step']}{extra}"


def describe_games(data: dict[str, Any]) -> str:
    kind = {"random": "random ", "records": "recorded "}.get(data["kind"], "")
    overlap = data["overlap_with_training"]
    warning = f" ({overlap:,} of them are training games)" if overlap else ""
    return f"{data['n_games']:,} {kind}games{warning}"


def probes_caption(results: dict[str, Any], step: int | None = None) -> str:
    row, data = next(iter(curves(results, step)[0].trained.values())), results["data"]
    shown = [
        each
        for curve in curves(results, step)
        for each in (*curve.trained.values(), *curve.untrained.values())
    ]
    is_mixed = any(each["settings"] != row["settings"] for each in shown)
    return (
        f"{describe_model(row)}; {describe_games(data)}: probes fitted on {data['n_fitting']:,}, "
        f"scored on the other {data['n_scored']:,}"
        + ("; the probes were not all fitted with the same settings" if is_mixed else "")
    )
