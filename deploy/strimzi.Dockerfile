# Strimzi's Kafka image, with kafsck and its gate: see docs/kubernetes.md.
ARG KAFKA_IMAGE
FROM kafsck:0.2.0 AS kafsck

FROM ${KAFKA_IMAGE}
COPY --from=kafsck /usr/local/bin/kafsck /usr/local/bin/
# The operator gives the container its start script as an argument, and no command, so the entry point runs first.
ENTRYPOINT ["sh", "-ec", "kafsck check --gate --allow-empty $KAFSCK_OPTIONS /var/lib/kafka/data*; exec \"$@\"", "gate"]
