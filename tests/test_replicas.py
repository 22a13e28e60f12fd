import subprocess

import numpy as np

from conftest import ROOT
from pdvision_client import Client
from servers import as_process, free_port, metric, wait_until_ready
from support import program


def test_killing_a_replica_behind_nginx_loses_no_request(tmp_path, url):
    nginx, port = program("nginx"), free_port()
    with as_process(tmp_path / "log") as (doomed, process):
        text = (ROOT / "docker/nginx.conf").read_text().replace("/tmp/", f"{tmp_path}/")
        text = text.replace("listen 8000", f"listen 127.0.0.1:{port}")
        for name, replica in (("replica-0:8000", url), ("replica-1:8000", wait_until_ready(doomed))):
            text = text.replace(name, replica.removeprefix("http://"))
        (tmp_path / "nginx.conf").write_text(text)
        with subprocess.Popen([nginx, "-c", tmp_path / "nginx.conf", "-e", "stderr"]) as proxy:
            try:
                ramp, served = np.linspace(0, 1, 200 * 200).reshape(200, 200), 0
                with Client(wait_until_ready(f"http://127.0.0.1:{port}")) as client:
                    images = (ramp + level for level in range(150))
                    for level, result in enumerate(client.map("rof", images, concurrency=8)):
                        assert abs(result.image.mean() - level - 0.5) < 1e-3
                        if level == 50:
                            served = metric(doomed, "request_seconds_count")
                            process.kill()
            finally:
                proxy.terminate()
    assert served > 0
    assert level == 149
