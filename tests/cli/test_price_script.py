"""The script as Akash's provider runs it, against `steer`'s own answers on loopback."""

import json
import subprocess

import pytest

from agent.config.schema import Config
from agent.controller.akash.bids import BidGate
from agent.controller.reconciler import Environment
from agent.http_server import HttpServer
from agent.kube.clock import SYSTEM
from lab.sandbox import ENV, run
from tests.controller.given import cluster, node
from tests.controller.orders import order, service


@pytest.fixture(scope="module")
def bid(tmp_path_factory):
    config = Config.model_validate({"steering": {"bids": {"margin": "0%", "premium": "50%"}}})
    gate = BidGate(Environment(config, None, SYSTEM, lambda: False))
    own, gated = (tmp_path_factory.mktemp("scripts") / name for name in ("own.sh", "gated.sh"))
    own.write_text('#!/bin/sh\nprintf %s "$PRICE"\n')
    server = HttpServer("127.0.0.1", 0, gate.answer)
    server.start()
    gated.write_text(run("storage-proximity", "price-script", own, f"--steer=http://127.0.0.1:{server.port}"))

    def ask(given, price, **env):
        gate.step(cluster(node("a")), 0)
        options = {"capture_output": True, "text": True, "env": ENV | {"PRICE": price} | env}
        done = subprocess.run(["bash", gated], input=json.dumps(given), **options)
        return done.stderr.strip() if done.returncode else done.stdout

    return ask


@pytest.mark.parametrize(
    ("own", "offer", "price"),
    [
        ("8.54", "1000.000000000000000000", "12.810000"),
        ("8.54", "10.000000000000000000", "10.000000"),
        ("0.5", "0.600000090000000000", "0.600000"),
        ("8.54", "8.540000000000000000", "8.54"),
        ("8.54", "5.000000000000000000", "8.54"),  # whether that is too little is not for us to say
    ],
)
def test_the_premium_goes_as_far_as_the_tenant_offers(bid, own, offer, price):
    assert bid(order(service(16), most=offer), own) == price


def test_an_older_providers_bare_list_is_judged_and_gets_a_whole_number(bid):
    assert bid([service(16)], "9") == "13"
    assert bid([service(17, classes=())], "9") == "9"
    assert "no node near beta3 has room" in bid([service(17)], "9")


@pytest.mark.parametrize(("percent", "fits"), [("", False), ("50", False), ("100", True)])
def test_the_providers_overcommit_reaches_steer(bid, percent, fits):
    assert ("no node" not in bid(order(service(20)), "1", AKASH_OVERCOMMIT_PCT_CPU=percent)) is fits
