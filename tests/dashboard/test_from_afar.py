"""The dashboard in a browser on another host, over TLS."""

import pytest

import madlinq as ml
from benchmarks.harness.hosts import Hosts
from tests.cluster.rig import Gate, hold
from tests.dashboard.browsing import chromium, expect, sync_api, tab

pytestmark = pytest.mark.netns


def test_a_browser_on_another_host_follows_a_job_over_tls(tmp_path):
    with Hosts(2) as hosts, Gate(tmp_path / "gate") as gate:
        head = f"{hosts.address(1)}:7400"
        hosts.start(1, f"--head --listen {head}")
        client = hosts.client(head, 1)
        url = client.dashboard_url
        root = url.partition("?")[0]
        assert root == f"https://{hosts.address(1)}:7401/"
        job = client.submit(hold(ml.ones((2, 2)), gate.path), name="from afar")
        with hosts.inside(2), chromium() as browser:
            with tab(browser) as page, pytest.raises(sync_api.Error, match="ERR_CERT_"):
                page.goto(url)
            # As a user does who clicks through the warning.
            with tab(browser, ignore_https_errors=True) as page:
                assert page.goto(root).status == 401
                assert page.goto(url).security_details()["protocol"] == "TLS 1.3"
                expect(page.locator("h1")).to_have_text("from afar")
                expect(page.locator(".now")).to_contain_text("hold has run for")
                expect(page.locator("#steps")).to_contain_text("host1")

                hosts.cut_off(2)
                expect(page.locator("#offline")).to_contain_text("does not answer")
                gate.open()
                job.result()
                hosts.heal()
                expect(page.locator("#title .chip")).to_have_text("done")
                expect(page.locator("#offline")).to_be_hidden()
                assert all(each.startswith(root) for each in page.requested)
