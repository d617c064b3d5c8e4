# Any Debian image with Python 3.11 or later.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS dependencies
# The CPU build of torch. For CUDA: --build-arg TORCH_INDEX_URL=https://pypi.org/simple
ARG TORCH_INDEX_URL=https://download.pytorch.org/whl/cpu
ARG EXTRAS=onnx,postgres,ray,s3
ENV PATH=/opt/modelmath/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY constraints.txt pyproject.toml ./
COPY app/__init__.py app/
# From an empty package, so that a change to the source doesn't install all of this again.
RUN python3 -m venv /opt/modelmath \
 && pip install --no-deps --index-url "${TORCH_INDEX_URL}" "$(grep '^torch==' constraints.txt)" \
 && touch README.md \
 && pip install --constraint constraints.txt ".[${EXTRAS}]" \
 && pip uninstall --yes modelmath

FROM dependencies AS package
COPY . .
RUN pip install --no-deps --root /package .

FROM ${BASE_IMAGE}
# The font is for Chinese, Japanese and Korean labels in plots.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends fonts-wqy-microhei \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home modelmath \
 && install -d -o modelmath -g modelmath -m 700 /data \
 && install -d -m 1777 /var/cache/matplotlib
COPY --from=dependencies /opt/modelmath /opt/modelmath
COPY --from=package /package /
ENV PATH=/opt/modelmath/bin:$PATH \
    MODELMATH_DATA_DIR=/data \
    MPLCONFIGDIR=/var/cache/matplotlib \
    PYTHONUNBUFFERED=1 \
    RAY_USAGE_STATS_ENABLED=0
USER 10001
WORKDIR /home/modelmath
# Lists the fonts now, rather than at every start.
RUN python3 -c "import matplotlib.font_manager"
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=60s --timeout=10s \
  CMD no_proxy='*' python3 -c "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')"
CMD ["modelmath", "serve", "--host", "0.0.0.0"]
