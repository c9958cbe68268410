"""How many cores `n_jobs` stands for."""

import joblib


def cores_for(n_jobs: int | None) -> int:
    available, wanted = joblib.cpu_count(), int(n_jobs or 1)
    return min(wanted, available) if wanted > 0 else max(1, available + 1 + wanted)
