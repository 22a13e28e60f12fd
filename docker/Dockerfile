# From the repository's root: docker build -f docker/Dockerfile --build-arg FLAVOUR=cpu -t pdvision:cpu .
FROM python:3.12-slim AS build
ARG FLAVOUR=gpu
WORKDIR /source
COPY docker/install docker/requirements-*.txt docker/
RUN docker/install /opt/pdvision "$FLAVOUR"
COPY pyproject.toml README.md ./
COPY service service
COPY training training
COPY export export
RUN docker/install /opt/pdvision project

FROM python:3.12-slim
COPY --from=build /opt/pdvision /opt/pdvision
# Kernels are compiled for the host's processor at the first start, and a volume keeps them.
RUN install -d -o 10001 -g 10001 /tmp/kernels
VOLUME /tmp/kernels
# GKE mounts the driver and nvidia-smi under /usr/local/nvidia, and leaves it to the image to look there.
ENV PATH=/opt/pdvision/bin:/usr/local/nvidia/bin:$PATH \
    CUPY_CACHE_DIR=/tmp/kernels/cuda \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NUMBA_CACHE_DIR=/tmp/kernels \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    ORT_DISABLE_TELEMETRY=1 \
    PDVISION_HOST=0.0.0.0
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=10s --start-period=180s \
    CMD ["python", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.environ.get('PDVISION_PORT') or 8000)); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["pdvision"]
CMD ["serve"]
