# Publishes a tag such as v0.1.0. If the repository has the variable IMAGE, such as REGISTRY/sluice, and the secrets
# REGISTRY_USER and REGISTRY_PASSWORD, the image is pushed there too, and the chart names it.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        # The oldest that there are, since the binaries need the C library that they were built with.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile=minimal && rustup default 1.95
      - run: make dist image
      - name: Check that the tag names this version
        run: test "$(target/release/sluice --version)" = "sluice ${GITHUB_REF_NAME#v}"
      - run: cp target/release/image.tar "target/dist/sluice-${GITHUB_REF_NAME#v}-image-$(uname -m).tar"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/*

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Push the image for both architectures under one tag
        if: vars.IMAGE != ''
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          buildah login --username="$REGISTRY_USER" --password-stdin "${IMAGE%%/*}" <<<"$REGISTRY_PASSWORD"
          buildah manifest create sluice
          for archive in dist/*-image-*.tar; do
            buildah manifest add sluice "oci-archive:$archive"
          done
          buildah manifest push --all sluice "docker://$IMAGE:${GITHUB_REF_NAME#v}"
          sed -i "s|repository: sluice$|repository: $IMAGE|" charts/sluice/values.yaml
      - run: helm package charts/sluice --destination=dist
      - name: Write the krew manifest
        run: |
          home=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          release/krew "${GITHUB_REF_NAME#v}" "$home" "$home/releases/download/$GITHUB_REF_NAME" dist >dist/sluice.yaml
      - run: sha256sum -- * >../SHA256SUMS
        working-directory: dist
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file=CHANGELOG.md dist/* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
