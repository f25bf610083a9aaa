"""The Gymnasium ids. Many tools take an id and no arguments, so each scenario has its own."""

from typing import Any

from gymnasium import register

IDS = {"neural": "NeuralDoom-v0", "real": "RealDoom-v0"}

_SHORT_NAMES = {
    "basic": "Basic",
    "defend_the_center": "DefendCenter",
    "defend_the_line": "DefendLine",
    "health_gathering": "HealthGathering",
    "take_cover": "TakeCover",
    "deadly_corridor": "DeadlyCorridor",
    "my_way_home": "MyWayHome",
    "health_gathering_supreme": "HealthGatheringSupreme",
    "predict_position": "PredictPosition",
    "deathmatch": "Deathmatch",
    "freedoom_e1m1": "E1M1",
}
_ENTRY_POINTS = {
    "neural": ("single:NeuralDoomEnv", "ensemble:make_neural_vector_env"),
    "real": ("real:RealDoomEnv", "real:make_real_vector_env"),
}

# Each id's game, and the arguments that it stands for.
MEANINGS: dict[str, tuple[str, dict[str, Any]]] = {name: (game, {}) for game, name in IDS.items()}
MEANINGS |= {
    name.replace("-", f"{short}-{suffix}"): (game, {"scenario": scenario} | more)
    for game, name in IDS.items()
    for scenario, short in _SHORT_NAMES.items()
    for suffix, more in (("", {}), ("MultiBinary-", {"max_buttons_pressed": 0}))
}


def register_ids() -> None:
    for name, (game, arguments) in MEANINGS.items():
        single, vector = (f"neural_doom_env.envs.{x}" for x in _ENTRY_POINTS[game])
        # The envs keep their own order, and behind a wrapper `render_mode` could not be set.
        bare: dict[str, Any] = {"order_enforce": False, "disable_env_checker": True}
        register(name, single, vector_entry_point=vector, kwargs=dict(arguments), **bare)
