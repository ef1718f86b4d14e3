"""Reasons for which an eviction would hurt a workload, each with the words that its Event must have.

Each changes the workload before it is made, yields until it runs, and changes the rest.
"""

from lab.kube import Refused
from lab.tenants import mount
from tests.controller.scene import SOURCE, STORAGE

HAZARDS = {}


def hazard(words, kinds=("statefulsets", "deployments"), replicas=1):
    def register(function):
        function.words, function.kinds, function.replicas = words, kinds, replicas
        HAZARDS[function.__name__] = function
        return function

    return register


def wait_refused(work, words):
    def unschedulable():
        try:
            work.tenant.pod("trial", dry_run=True, **work.spec)
        except Refused as refusal:
            return words in str(refusal)

    work.scene.until("admission to refuse", unschedulable)


def second_claim(work, **volume):
    work.tenant.claim("second", **volume)
    work.spec["volumes"].append(mount("second"))


def create(work, resource, name, **rest):
    work.kube.request("POST", f"{work.tenant.api}/{resource}", {"metadata": {"name": name}, **rest})


@hazard("pod reader uses the volume of its claim data-db-0 too")
def another_pod_mounts_its_claim(work):
    yield
    work.tenant.pod("reader", cpu="0", nodeName=SOURCE, volumes=[mount(work.claim)])


@hazard("data-db-0 is being deleted, and the data goes as soon as this pod stops")
def its_claim_was_deleted(work):
    yield
    work.kube.request("DELETE", f"{work.tenant.api}/persistentvolumeclaims/{work.claim}")


@hazard("is being deleted, and cannot be attached again")
def its_volume_was_deleted(work):
    yield
    work.kube.request("DELETE", f"/api/v1/persistentvolumes/{work.tenant.name}-{work.claim}")


@hazard("belongs to this pod, and would be deleted with it")
def it_owns_its_claim(work):
    yield
    ((name, pod),) = work.pods().items()
    owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": pod["metadata"]["uid"]}
    path = f"{work.tenant.api}/persistentvolumeclaims/{work.claim}"
    work.kube.merge(path, {"metadata": {"ownerReferences": [owner]}})


@hazard("its claim second is of a kind that is not known to follow it (hostPath)")
def a_second_claim_is_a_host_path(work):
    second_claim(work, csi=None, hostPath={"path": "/srv/data"})
    yield


@hazard("the data in its volume cache would be lost")
def it_has_data_on_the_node(work):
    work.spec["volumes"].append({"name": "cache", "emptyDir": {}})
    yield


@hazard("needs ConfigMap settings, which is gone")
def its_config_map_was_deleted(work):
    create(work, "configmaps", "settings")
    work.spec["volumes"].append({"name": "settings", "configMap": {"name": "settings"}})
    yield
    work.kube.request("DELETE", f"{work.tenant.api}/configmaps/settings")


@hazard("needs Secret login, which is gone")
def its_secret_was_deleted(work):
    create(work, "secrets", "login")
    work.spec["volumes"].append({"name": "login", "secret": {"secretName": "login"}})
    yield
    work.kube.request("DELETE", f"{work.tenant.api}/secrets/login")


@hazard('serviceaccount "app" not found')
def its_account_was_deleted(work):
    create(work, "serviceaccounts", "app")
    work.spec["serviceAccountName"] = "app"
    yield
    work.kube.request("DELETE", f"{work.tenant.api}/serviceaccounts/app")
    wait_refused(work, "not found")


@hazard("must specify requests.memory")
def a_new_quota_wants_requests(work):
    yield
    create(work, "resourcequotas", "memory", spec={"hard": {"requests.memory": "64Gi"}})
    wait_refused(work, "must specify")


@hazard("a quota counts the running pod too")
def its_quota_is_used_up(work):
    yield
    create(work, "resourcequotas", "pods", spec={"hard": {"pods": "0"}})
    wait_refused(work, "exceeded quota")


@hazard("violates PodSecurity")
def pod_security_has_become_restricted(work):
    yield
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    work.kube.merge(work.tenant.api, {"metadata": {"labels": labels}})
    wait_refused(work, "PodSecurity")


@hazard("a disruption budget forbids it")
def a_budget_allows_no_disruption(work):
    yield
    budget = {"metadata": {"name": "db"}, "spec": {"maxUnavailable": 0, "selector": {}}}
    work.kube.request("POST", f"/apis/policy/v1/namespaces/{work.tenant.name}/poddisruptionbudgets", budget)


@hazard("cannot spare it while", replicas=3)
def another_replica_is_down(work):
    yield
    last = max(work.pods())
    work.label({"lab/stuck": "start", "storage.node/rescue": "false"}, [last])
    work.scene.until("it to be down", lambda: work.ready() == work.replicas - 1)


@hazard("template has changed", kinds=["statefulsets"])
def its_template_has_changed(work):
    yield
    broken = {"metadata": {"labels": {"lab/stuck": "start"}}}
    on_delete = {"type": "OnDelete", "rollingUpdate": None}
    work.kube.merge(work.path, {"spec": {"updateStrategy": on_delete, "template": broken}})


@hazard("its grace period is over 10m")
def it_may_take_a_year_to_stop(work):
    work.spec["terminationGracePeriodSeconds"] = 365 * 86400
    yield


@hazard(f"nothing would keep its replacement off {SOURCE}")
def only_the_pod_was_labelled(work):
    del work.labels["storage.node/needs-storage"]
    yield
    work.label(STORAGE)


@hazard("it opts out")
def karpenter_is_told_to_leave_it_for_a_while(work):
    work.notes["karpenter.sh/do-not-disrupt"] = "12h"
    yield
