# From the repository's root: docker build -f deploy/Dockerfile -t playhead .
FROM python:3.11-slim-bookworm AS build
COPY . /src
RUN python -m venv /opt/playhead \
 && /opt/playhead/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src

FROM python:3.11-slim-bookworm
# Agents' commands see the system's programs. Add here what yours need.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git \
 && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home playhead \
 && install -d -o playhead -g playhead -m 700 /data
COPY --from=build /opt/playhead /opt/playhead
ENV PATH=/opt/playhead/bin:$PATH \
    PLAYHEAD_DATA_DIR=/data \
    PLAYHEAD_HOST=0.0.0.0 \
    PLAYHEAD_NO_BROWSER=1 \
    PYTHONUNBUFFERED=1
USER playhead
WORKDIR /home/playhead
VOLUME /data
EXPOSE 8420
ENTRYPOINT ["playhead"]
CMD ["serve"]
