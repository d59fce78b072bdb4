# Stands in for the examples' image with kubectl, which the test cluster cannot pull.
FROM python:3.12-slim
COPY kubectl /usr/local/bin/
