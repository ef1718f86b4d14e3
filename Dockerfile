# Any Debian or Ubuntu image with Python 3.11 or later. Its apt sources decide the Ceph client's version.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS runtime
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates fio python3 python3-rados python3-rbd \
 && fio --enghelp=rbd >/dev/null \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb /usr/share/doc /usr/share/man

FROM runtime AS build
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-pip
WORKDIR /src
COPY requirements.txt .
# The Kubernetes client's asyncio twin is 77 MB, and is never imported.
RUN python3 -m venv --without-pip /opt/storage-proximity \
 && pip --python /opt/storage-proximity/bin/python install --no-cache-dir --no-deps -r requirements.txt \
 && cd /opt/storage-proximity/lib/python3*/site-packages && rm -r kubernetes/aio aiohttp*
COPY pyproject.toml README.md ./
COPY probes probes
COPY agent agent
RUN pip --python /opt/storage-proximity/bin/python install --no-cache-dir --no-deps .

FROM runtime
COPY --from=build /opt/storage-proximity /opt/storage-proximity
ENV PATH=/opt/storage-proximity/bin:/usr/sbin:/usr/bin:/sbin:/bin
ENTRYPOINT ["storage-proximity"]
