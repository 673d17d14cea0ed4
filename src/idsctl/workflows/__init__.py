"""The work of each command, from opened inputs to a written artifact. `api` calls these.

- `prepare`: read flows, and write them.
- `select`: search for features.
- `train`: fit, cross-validate or recalibrate a model.
- `partition`: form subnets.
- `detect`: run detectors over all the input, or over what is new in it.
- `vote`: turn detections into verdicts.
- `report`: build a report, and write it in a format.
- `run`: what every workflow needs for its inputs, outputs and workers (`Run`, `Result`).
- `frontend`: how a workflow tells its caller what is happening (`Frontend`).
- `distributed`: reading and detecting on a cluster (`read_on_cluster`).
"""
