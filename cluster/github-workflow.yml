# Copy to .github/workflows/ in a copy of cumemlab. The runner needs a GPU, its driver and the label "gpu".
name: cumemlab

on:
  workflow_dispatch:
    inputs:
      workload:
        description: A shell command of your own to measure too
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
      # For the scheduled run, set the variable CUMEMLAB_WORKLOAD. Ceilings are in the folder that CUMEMLAB_EXPECTED names.
      - name: Measure the workload
        if: ${{ !cancelled() && steps.measure.outcome != 'skipped' && (inputs.workload || vars.CUMEMLAB_WORKLOAD) }}
        env:
          WORKLOAD: ${{ inputs.workload || vars.CUMEMLAB_WORKLOAD }}
          EXPECTED: ${{ vars.CUMEMLAB_EXPECTED || 'expected' }}
          CUMEMLAB_REQUIRE_GPU: 1
        run: build/bin/cumemlab run --name workload -o build/gpu-results --overwrite --no-report --expected "$EXPECTED" -- sh -c "$WORKLOAD"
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
            !build/gpu-results/**/workload.*log
            !build/gpu-results/**/workload.ledgers/
