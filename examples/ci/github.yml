# Tunes a model in shards, then builds its bundle and compares it with a baseline; see docs/reference/recipes.md.
# Copy it into .github/workflows/, and fill in `env`.
name: Kernels

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  # The git URL of opscope-gen, and the release to use.
  OPSCOPE_URL: ""
  OPSCOPE_TAG: ""
  WEIGHTS: model.safetensors
  BASELINE: kernels-baseline.json
  # Hosted runners differ. With these two fixed, their speeds can still be compared with the baseline.
  ARCH: avx2
  THREADS: 2
  # Whatever else decides what is tuned, since the shards and the final run must agree.
  OPTIONS: --effort normal
  # Options for the final run only, such as --lock model.lock.
  LAST_OPTIONS: ""
  OPSCOPE_CACHE_DIR: opscope-cache

defaults:
  run:
    shell: bash

jobs:
  package:
    runs-on: ubuntu-24.04
    permissions: {}
    steps:
      - uses: actions/cache@v4
        id: built
        with:
          path: packages
          key: opscope-packages-ubuntu-24.04-${{ env.OPSCOPE_TAG }}
      - name: Build opscope-gen
        if: steps.built.outputs.cache-hit != 'true'
        run: |
          git clone --depth 1 --branch "${OPSCOPE_TAG:?}" "${OPSCOPE_URL:?}" source
          sudo apt-get update
          sudo apt-get build-dep -y ./source
          (cd source && dpkg-buildpackage --build=binary --no-sign)
          mkdir packages
          mv opscope-gen_*.deb opscope-run_*.deb packages
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: packages
          retention-days: 1

  shard:
    needs: package
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: packages
      - name: Install opscope-gen
        run: |
          sudo apt-get update
          sudo apt-get install -y ./packages/*.deb
      # The key names this runner's CPU, so each job asks for its own.
      - name: Find the cache's key
        id: cache
        run: |
          key=$(opscope-cache key --arch "$ARCH" --threads "$THREADS")
          echo "key=$key" >>"$GITHUB_OUTPUT"
      # A saved cache never changes, so each job saves a new one and restores the latest. Kernels
      # depend on shapes and formats, so the cache of other weights is worth having too.
      - uses: actions/cache@v4
        with:
          path: ${{ env.OPSCOPE_CACHE_DIR }}
          key: ${{ steps.cache.outputs.key }}-${{ hashFiles(env.WEIGHTS) }}-${{ github.run_id }}-${{ matrix.shard }}
          restore-keys: |
            ${{ steps.cache.outputs.key }}-${{ hashFiles(env.WEIGHTS) }}-
            ${{ steps.cache.outputs.key }}-
      - name: Tune this share
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        run: |
          read -ra options <<<"$OPTIONS"
          opscope-gen --tensor "$WEIGHTS" --arch "$ARCH" --threads "$THREADS" "${options[@]}" --shard "$SHARD"
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ env.OPSCOPE_CACHE_DIR }}
          retention-days: 1

  merge:
    needs: shard
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          lfs: true
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: packages
      - name: Install opscope-gen
        run: |
          sudo apt-get update
          sudo apt-get install -y ./packages/*.deb
      - name: Find the cache's key
        id: cache
        run: |
          key=$(opscope-cache key --arch "$ARCH" --threads "$THREADS")
          echo "key=$key" >>"$GITHUB_OUTPUT"
      - uses: actions/cache@v4
        with:
          path: ${{ env.OPSCOPE_CACHE_DIR }}
          key: ${{ steps.cache.outputs.key }}-${{ hashFiles(env.WEIGHTS) }}-${{ github.run_id }}-merged
          restore-keys: |
            ${{ steps.cache.outputs.key }}-${{ hashFiles(env.WEIGHTS) }}-
            ${{ steps.cache.outputs.key }}-
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          path: shards
      # A lone artifact is unpacked with no folder of its own.
      - name: Merge the shards
        run: |
          mkdir -p shards
          find shards -name searches -printf '%h\0' | xargs -0r opscope-cache merge
      # Not --cache-only: what a shard tuned on another model of CPU is tuned again on this one.
      - name: Build the bundle
        run: |
          read -ra options <<<"$OPTIONS $LAST_OPTIONS"
          if [ -f "$BASELINE" ]; then
            options+=(--baseline "$BASELINE")
          else
            echo "::warning::Nothing was compared. Commit this run's report.json as $BASELINE."
          fi
          mkdir reports
          opscope-gen --tensor "$WEIGHTS" --arch "$ARCH" --threads "$THREADS" "${options[@]}" -o model.opscope \
            --junit reports/junit.xml --markdown "$GITHUB_STEP_SUMMARY" --html reports/report.html \
            --json >reports/report.json
      - uses: actions/upload-artifact@v4
        with:
          name: bundle
          path: model.opscope
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports
          path: reports
