"""What the worker and the agent both know of our images."""

OBJECT_ORDER = 20  # 1 MiB objects: many of them make a small image that reaches every host
MARK = "storage-proximity"
SCRATCH, SCRATCH_OBJECTS = "storage-proximity-scratch", 128
# No other image's objects begin like this, since RBD's own ids are hexadecimal.
SCRATCH_PREFIX = "rbd_data.scratch"
