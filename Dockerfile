FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin sluice && release/image-root target/release/sluice /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/sluice"]
CMD ["run"]
