"""Speed and quality benchmarks of SegStudio against peer libraries. See docs/benchmarks.md."""
