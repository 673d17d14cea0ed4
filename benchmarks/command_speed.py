"""Every command as a whole process, on small and large input, beside its peer if it has one.

    python benchmarks/command_speed.py [PART...]

It runs the parts of the five scripts that it imports, each of which also runs alone.
Needs GNU time, `pip install lightgbm nfstream`, and 20 GB of disk and of memory.
"""

import detection_speed
import input_scaling
import pipeline_speed
import report_speed
import training_speed
from support.harness import run_parts

if __name__ == "__main__":
    run_parts(
        pipeline_speed.PARTS
        | detection_speed.PARTS
        | training_speed.PARTS
        | input_scaling.PARTS
        | report_speed.PARTS
    )
