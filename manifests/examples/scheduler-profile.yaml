# For kube-scheduler's --config. ScheduleAnyway makes the spread only one score among several, and free CPU
# outweighs it when some nodes are busy. In this profile the spread comes first, and free CPU breaks ties.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
profiles:
  - schedulerName: default-scheduler
  - schedulerName: osd-spread
    plugins:
      score:
        enabled:
          - {name: PodTopologySpread, weight: 100}
