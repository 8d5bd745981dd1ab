FROM rust:1.95-bookworm AS build
WORKDIR /kafsck
COPY . .
RUN RUSTFLAGS='-C target-feature=+crt-static' cargo install --locked --path . --target host-tuple --root dist

# The manifests in deploy/ need a shell.
FROM busybox:1.37
COPY --from=build /kafsck/dist/bin/kafsck /usr/local/bin/
COPY LICENSE NOTICE /usr/share/doc/kafsck/
USER 1000:1000
ENTRYPOINT ["kafsck"]
