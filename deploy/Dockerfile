# One image for both roles. From the top of the repository:
#   docker build -f deploy/Dockerfile -t grassroots:0.4.0 .
FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY . .
# Every dependency comes as a wheel for amd64 and arm64, so nothing is compiled. The largest ones'
# test suites are left out, and so is Plotly's Python: only its script is used.
RUN python -m venv --without-pip /opt/grassroots \
    && pip --python /opt/grassroots/bin/python install --no-cache-dir --only-binary :all: "./[mqtt]" \
    && find /opt/grassroots/lib/*/site-packages/scipy /opt/grassroots/lib/*/site-packages/matplotlib \
        /opt/grassroots/lib/*/site-packages/networkx -name tests -prune -exec rm -r {} + \
    && rm -rf /opt/grassroots/lib/*/site-packages/plotly/graph_objs \
    && cp deploy/sensors.py /opt/grassroots/

FROM python:3.11-slim-bookworm
COPY --from=build /opt/grassroots /opt/grassroots
# A new volume takes its owner from the folder that it covers.
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin grassroots \
    && install --directory --owner 10001 --group 10001 --mode 700 /state /secrets /join
ENV PATH=/opt/grassroots/bin:$PATH \
    GRASSROOTS_STATE=/state \
    MPLCONFIGDIR=/tmp/matplotlib
USER 10001:10001
WORKDIR /state
ENTRYPOINT ["grassroots"]
CMD ["--help"]
