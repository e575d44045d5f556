"""The benchmarks behind hack/bench. Each module here adds rows with frame.row; importing it is all it takes."""
