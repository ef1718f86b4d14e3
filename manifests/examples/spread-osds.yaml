# Part of a CephCluster: spread OSD pods over hypervisors, so that one host's failure does not take several.
# It applies to OSDs on volumes, which the scheduler places. An OSD on a node's own disk cannot move.
spec:
  storage:
    storageClassDeviceSets:
      - name: set1
        count: 6
        portable: true
        schedulerName: osd-spread  # from scheduler-profile.yaml
        placement:
          tolerations:
            - {key: storage.node/remote, operator: Exists}
            - {key: storage.node/degraded, operator: Exists}
            - {key: storage.node/reserved, operator: Exists}
          topologySpreadConstraints:
            - topologyKey: storage.node/hypervisor
              maxSkew: 1
              # An OSD on the wrong hypervisor is better than one that cannot start.
              whenUnsatisfiable: ScheduleAnyway
              labelSelector:
                matchLabels: {app: rook-ceph-osd}
