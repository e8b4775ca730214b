# Builds the wheels in the manylinux image, whose own compiler targets glibc 2.28. From the repository's root:
#
#   docker build -f docker/build.Dockerfile --output bindings/python/wheelhouse .
ARG PROCESSOR=x86_64
FROM quay.io/pypa/manylinux_2_28_${PROCESSOR} AS build

ARG PYTHON=cp312-cp312
ARG THOR_DEV_DATE
WORKDIR /thor
COPY pyproject.toml .
RUN /opt/python/${PYTHON}/bin/python -m venv /opt/release \
 && /opt/release/bin/python -m pip install --no-cache-dir 'pip>=25.1' \
 && /opt/release/bin/python -m pip install --no-cache-dir --group release
COPY . .
RUN tools/build-wheels /opt/release/bin/python

FROM scratch
COPY --from=build /thor/bindings/python/wheelhouse/ /
