"""The benchmarks behind hack/bench.

frame    what a row is made of
rig      clusters, pools and apps
meter    time, CPU and memory
client   a bare HTTP client
report   tables, the chart and the manual's page

Every other module adds rows with frame.row. Putting it here is all it takes.
"""
