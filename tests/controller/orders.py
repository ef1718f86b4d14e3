"""Orders as bidengine/shellscript.go of Akash's provider writes them."""

GIB = 2**30


def service(cpu=1.0, classes=("beta3",), count=1, gpus=0, memory=1, model="a100"):
    vendor = {"vendor": {"nvidia": {"model": model}}} if gpus else {}
    return {
        "memory": memory * GIB,
        "cpu": int(cpu * 1000),
        "gpu": {"units": gpus, "attributes": vendor},
        "storage": [{"class": name, "size": GIB} for name in ("ephemeral", *classes)],
        "count": count,
        "endpoint_quantity": 1,
        "ip_lease_quantity": 0,
    }


def order(*services, most="1000.000000000000000000"):
    return {"resources": list(services), "price": {"denom": "uact", "amount": most}, "price_precision": 6}
