from datetime import timedelta

from pydantic import create_model

from jitney import App
from jitney.operations.trial_settings import trial_settings
from jitney.testing import Crew
from jitney_core.settings import Settings
from jitney_core.settings.services import MemorySettings

LIVE = {
    "bus": "kafka://live.invalid:9092",
    "store": "redis://live.invalid",
    "retries": 7,
    "kafka": {"sasl": "plain", "user": "live", "password": "live"},
    "sources": {"orders": {"topic": "live", "playbook": "refund"}},
    "memory": {"keyword_url": "http://live.invalid", "vector_weight": 0.5},
    "telemetry": {"otlp_url": "http://live.invalid", "port": 9_999},
    "audit": {"key": "live" * 4, "secret_fields": ["pin"]},
    "rollout": {"routes": "live.yaml", "pool": "live"},
    "models": {"default": {"name": "small", "api_key": "key"}},
    "agents": {"writer": {"instructions": "Write.", "output": {"properties": {}}, "guards": False}},
}


def test_a_trial_keeps_the_apps_settings_and_nothing_of_the_live_crews(tmp_path):
    live = Settings(**LIVE)
    trial = trial_settings(live, tmp_path)
    assert "live" not in trial.model_dump_json().replace(str(tmp_path), "")
    assert (trial.telemetry.port, trial.audit.key, trial.kafka.password) == (None, None, None)
    assert (trial.retries, trial.memory.vector_weight, trial.audit.secret_fields) == (7, 0.5, ["pin"])
    assert (trial.models, trial.agents) == (live.models, live.agents)
    assert trial.bus == trial.store == f"sqlite:///{tmp_path}"


def test_a_setting_that_is_added_later_is_not_inherited(tmp_path):
    memory = create_model("Memory", __base__=MemorySettings, vector_url=(str, ""))
    later = create_model("Later", __base__=Settings, archive_url=(str, ""), memory=(memory, ...))
    live = later(archive_url="http://live.invalid", memory={"vector_url": "http://live.invalid"})
    assert trial_settings(live, tmp_path) == trial_settings(Settings(), tmp_path)


def test_a_trial_that_chooses_one_key_of_a_table_inherits_no_other(tmp_path):
    own = {"memory": {"min_confidence": 0.9}, "lease_seconds": timedelta(seconds=2), "store": LIVE["store"]}
    trial = trial_settings(Settings(**LIVE), tmp_path, **own)
    assert (trial.memory.min_confidence, trial.memory.keyword_url, trial.lease_seconds) == (0.9, None, 2)
    assert trial.store == trial.bus


def test_a_tests_crew_takes_no_pool_from_the_settings_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jitney.toml").write_text('[rollout]\npool = "dedicated"\n')
    app = App("desk")
    app.agent(lambda: "Hello.", name="greeter")
    with Crew(app, tmp_path / "state", rollout={"low_score": 0.1}) as crew:
        assert crew.run(skills="greeter") == "Hello."
