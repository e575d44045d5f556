"""Pools whose keys have a volume, and what is on those volumes."""

import hashlib
from typing import Any

from .instances import names
from .kube import Kube, Object, dig
from .pools import BUSYBOX, PORT, _template, keyed_pool, merged
from .process import Berth
from .wait import eventually
from .web import Response

CLAIM: Object = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}

# Each container notes its start and its end on the volume, so that two which overlap would show there.
_APP = f"""
mkdir /var/www/cgi-bin
printf '#!/bin/sh\\nprintf "Content-Type: text/plain\\\\r\\\\n\\\\r\\\\n"\\n' >/var/www/cgi-bin/sh
echo 'cd /data; head -c $CONTENT_LENGTH | sh' >>/var/www/cgi-bin/sh
chmod +x /var/www/cgi-bin/sh
trap 'sleep $LINGER; echo stop $BERTH_INSTANCE_UID >>/data/.runs; exit 0' TERM
echo start $BERTH_INSTANCE_UID >>/data/.runs
httpd -f -p {PORT} -h /var/www & wait $!
"""


def disk_template(linger: float = 0, **container: Any) -> Object:
    """Runs the body of POST /cgi-bin/sh in /data. It takes `linger` seconds to stop."""
    base = {
        "image": BUSYBOX,
        "command": ["sh", "-c", _APP],
        "env": [{"name": "LINGER", "value": str(linger)}],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 1},
    }
    return _template(**(base | container))


def volume_pool(name: str = "web", template: Object | None = None, **spec: Any) -> Object:
    base = keyed_pool(name, template or disk_template(), keys={"volume": {"name": "data", "claim": CLAIM}})
    return merged(base, {"spec": spec})


def key_labels(key: str, pool: str = "web") -> dict[str, str]:
    return {"berth.dev/pool": pool, "berth.dev/key-hash": hashlib.sha256(key.encode()).hexdigest()[:32]}


def new_claim(name: str, labels: dict[str, str], **spec: Any) -> Object:
    metadata = {"name": name, "labels": labels}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": merged(CLAIM, spec)}


def claims_of(kube: Kube, key: str, pool: str = "web") -> list[Object]:
    return kube.list("pvc", ",".join(f"{label}={value}" for label, value in key_labels(key, pool).items()))


def claim_of(kube: Kube, key: str, pool: str = "web") -> str:
    found = names(claims_of(kube, key, pool))
    assert len(found) == 1, f"{key} has the claims {found}"
    return found[0]


def spare_claims(kube: Kube) -> list[Object]:
    return kube.list("pvc", "berth.dev/spare-of")


def stamp(claim: Object) -> str | None:
    """When its key closed."""
    return dict(dig(claim, "metadata.annotations", {})).get("berth.dev/closed-at")


def send(gateway: Berth, kube: Kube, key: str, script: str, pool: str = "web") -> Response:
    return gateway.post(f"/{kube.namespace}/{pool}/{key}/cgi-bin/sh", script)


def shell(gateway: Berth, kube: Kube, key: str, script: str, pool: str = "web") -> str:
    """Runs a script on the key's volume, and returns its output."""
    answer = send(gateway, kube, key, script, pool)
    assert answer.status == 200, answer
    return answer.text.strip()


def put_to_sleep(kube: Kube, key: str, pool: str = "web") -> None:
    """Closes the key, and waits until its pod has gone and its claim says so."""
    kube.delete("kr", f"{pool}.{key}")
    eventually(lambda: [bool(stamp(claim)) for claim in claims_of(kube, key, pool)], f"{key} to sleep", equals=[True])


def count_runs(log: str) -> int:
    """How many containers have had a volume, from its /data/.runs. Fails if two had it at once."""
    lines = [line.split() for line in log.splitlines()]
    starts = [uid for _, uid in lines[::2]]
    assert lines == [[event, uid] for uid in starts for event in ("start", "stop")][:-1], log
    return len(starts)
