"""The files in observability/, against real programs. `make tools` installs them."""

import json
import os
import re
import subprocess
import time

import httpx
import pytest
import yaml
from cloud.emulators import ROOT, TOOLS, Server, free_port

import scripted
from burnish.telemetry import process
from conftest import as_json

STACK = ROOT / "observability"
DASHBOARD = json.loads((STACK / "grafana/burnish.json").read_text())


def installed(name):
    if not (program := TOOLS / "observability/bin" / name).exists():
        required = os.environ.get("BURNISH_REQUIRE_TOOLS") == "1"
        (pytest.fail if required else pytest.skip)(f"{name} is not installed. Run: tools/observability.sh")
    return program


def test_compose_accepts_the_file_and_publishes_only_on_loopback():
    command = [installed("docker-compose"), "--file", STACK / "compose.yaml", "config", "--format", "json"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    services = json.loads(result.stdout)["services"]
    assert set(services) == {"prometheus", "tempo", "seaweedfs", "loki", "grafana"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    for service in services.values():
        assert re.search(r":v?\d+\.\d+", service["image"])
        assert all((STACK / each["source"]).is_file() for each in service["volumes"] if each["type"] == "bind")


def test_each_panel_has_a_data_source():
    sources = yaml.safe_load((STACK / "grafana/datasources.yaml").read_text())["datasources"]
    assert {panel["datasource"]["uid"] for panel in DASHBOARD["panels"]} == {source["uid"] for source in sources}


def test_every_query_of_the_dashboard_returns_data_from_a_real_prometheus(desk, world, tmp_path, monkeypatch):
    program, port, web = installed("prometheus"), free_port(), free_port()
    config = yaml.safe_load((STACK / "prometheus.yaml").read_text())
    config["global"]["scrape_interval"] = "200ms"
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{port}"]
    command = [program, "--config.file", desk.write("prometheus.yaml", config), f"--web.listen-address=127.0.0.1:{web}"]
    panels = [panel for panel in DASHBOARD["panels"] if panel["datasource"]["type"] == "prometheus"]
    queries = {panel["title"]: panel["targets"][0]["expr"].replace("$__rate_interval", "1m") for panel in panels}
    answers = {}

    def ask(query):
        reply = httpx.get(f"http://127.0.0.1:{web}/api/v1/query", params={"query": query}, timeout=30)
        series = reply.json()["data"]["result"] if reply.is_success else []
        return {" ".join(each["metric"].values()): float(each["value"][1]) for each in series}

    class Hold:
        """Holds /metrics open only until Prometheus has what it needs."""

        def sleep(self, seconds):
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline and not (answers and all(answers.values())):
                time.sleep(0.1)
                if ask("burnish_cycles_total"):
                    answers.update({title: ask(query) for title, query in queries.items()})

    monkeypatch.setattr(process, "time", Hold())
    server = Server(command, [web], tmp_path / "prometheus.log", cwd=tmp_path).wait_until_listening()
    try:
        traffic = desk.write("traffic.txt", "\n".join(scripted.questions(48)))
        (result,) = as_json("cycle", "--traffic", traffic, "--metrics-port", port, "--metrics-hold", 60)["cycles"]
    finally:
        server.kill()

    assert [title for title in queries if not answers.get(title)] == []
    assert answers["Model requests"] == {"scripted ok": result["model_calls"]}
    assert answers["Output tokens"] == {"scripted": 10 * result["model_calls"]}
    last_parts = [request.contents[-1].parts[-1] for request in world.requests]
    assert answers["Tool calls"] == {"search_kb": sum(part.function_response is not None for part in last_parts)}
    assert answers["Sessions judged"] == {"passed": 12, "failed": 36, "unscored": 0}
    assert answers["Quality"].items() >= {"traffic": 0.25, "candidate": 1}.items()
    assert (answers["Gate decisions"], answers["Cycle outcomes"]) == ({"promote": 1}, {"promoted": 1})
