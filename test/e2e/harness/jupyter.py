"""The example's JupyterLab. No image can be pulled here, so the pod mounts this machine's."""

import os

import yaml

from .cluster import ROOT
from .host_image import host_image
from .kube import Object


def jupyter_pool(auth: Object) -> Object:
    prefix = os.environ["BERTH_JUPYTERLAB"]
    item: Object = yaml.safe_load((ROOT / "manifests/examples/jupyter.yaml").read_text())
    item["spec"]["gateway"]["auth"] = auth
    pod = item["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "programs", "hostPath": {"path": prefix}}]
    (lab,) = pod["containers"]
    lab["image"] = host_image("jupyter", {"sh": "dash", "python": f"{prefix}/bin/python"}, whole_libc=True)
    lab["command"].append("--allow-root")
    lab["env"] += [{"name": "PATH", "value": f"{prefix}/bin:/bin"}, {"name": "USER", "value": "root"}]
    lab["volumeMounts"].append({"name": "programs", "mountPath": prefix, "readOnly": True})
    return item
