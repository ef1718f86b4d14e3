"""Which OSDs Rook runs on a node. Their addresses do not say, when they are on the pod network."""

from agent.kube.api import Api


def osds(api: Api, namespace: str, node: str, here: bool) -> set[int]:
    """The ids of the OSD pods on `node`, or of those on any other node."""
    pods = api.items(
        f"/api/v1/namespaces/{namespace}/pods",
        metadata_only=True,
        labelSelector="app=rook-ceph-osd,ceph-osd-id",
        fieldSelector=f"spec.nodeName={node}" if here else f"spec.nodeName!={node},spec.nodeName!=",
    )
    ids = (pod["metadata"]["labels"]["ceph-osd-id"] for pod in pods)
    return {int(osd) for osd in ids if osd.isdecimal()}
