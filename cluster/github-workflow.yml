# Copy to .github/workflows/ in a copy of cumemlab. The runner needs a GPU, its driver and the label "gpu".
name: cumemlab

on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

jobs:
  measure:
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - name: Install what is missing, build, and test without the GPU
        run: ./quickstart test --label-exclude 'gpu|python'
      - name: Measure
        id: measure
        run: ctest --preset gpu
      - name: Draw the report
        if: ${{ !cancelled() && steps.measure.outcome != 'skipped' }}
        run: build/bin/cumemlab report build/gpu-results -o build/gpu-report
      - name: Keep the JUnit file, the report and the results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: cumemlab
          path: |
            build/gpu-junit.xml
            build/gpu-report/
            build/gpu-results/
