# Thor with no compiler and no CUDA toolkit. After the wheels have been built, from the repository's root:
#
#   docker build -f docker/runtime.Dockerfile -t thor bindings/python/wheelhouse
#   docker run --rm --gpus all thor thor check
FROM python:3.12-slim

# Naming the files keeps pip from seeking Thor's own wheels on an index.
RUN --mount=target=/wheelhouse pip install --no-cache-dir /wheelhouse/*.whl

RUN useradd --create-home thor
USER thor
WORKDIR /home/thor
RUN thor check cpu

ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["thor", "info"]
