"""What runs in the child processes that talk to Ceph.

Ceph's bindings come with the distribution's Python, may hang, and are large, so they stay out of the agent.
That Python has none of our dependencies and may be as old as 3.9, so this package imports only itself.
"""
