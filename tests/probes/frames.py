def tlv(kind, value):
    return (kind << 9 | len(value)).to_bytes(2) + value


def lldp_frame(name="pve1", port="tap100i0", chassis=b"\x01\x02\x03\x04\x05\x06", ttl=120):
    """As lldpd sends it: the port's id is a MAC address, and its description the interface's name."""
    header = bytes.fromhex("0180c200000e 020000000001 88cc")
    fields = [
        (1, b"\x04" + chassis),
        (2, b"\x03" + bytes(6)),
        (3, ttl.to_bytes(2)),
        (5, name.encode()),
        (4, port.encode()),
    ]
    return header + b"".join(tlv(*field) for field in fields) + tlv(0, b"")
